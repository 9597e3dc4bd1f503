package entity

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/topic"
)

type topicRoute struct {
	filter  string
	profile *model.Profile
}

// compareRoutes puts the more specific filter first, and then the older profile.
func compareRoutes(a, b topicRoute) int {
	return cmp.Or(slices.Compare(breadth(a.filter), breadth(b.filter)), bytes.Compare(a.profile.ID[:], b.profile.ID[:]))
}

// breadth ranks each level of a filter: a name, then +, then #.
func breadth(filter string) (levels []int) {
	for level := range strings.SplitSeq(filter, "/") {
		levels = append(levels, slices.Index([]string{"+", "#"}, level))
	}
	return levels
}

func checkFilter(filter string) error {
	if err := CheckName(filter); err != nil {
		return err
	}
	if err := topic.CheckFilter(filter); err != nil {
		return err
	}
	switch first, _, _ := strings.Cut(filter, "/"); {
	case strings.HasPrefix(first, "$"):
		return errors.New("starts with $, which brokers keep for themselves")
	case first == "v1" || first == "+" || first == "#":
		return errors.New("would cover ThingsBoard's topics under v1/: start it with another name")
	}
	return nil
}
