package entity

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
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

// filterMatches applies a filter that checkFilter has passed.
func filterMatches(filter, topic string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, topicRest, topicGoesOn := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !topicGoesOn:
			return !filterGoesOn || filterRest == "#"
		case !filterGoesOn:
			return false
		}
		filter, topic = filterRest, topicRest
	}
}

func checkFilter(filter string) error {
	if err := CheckName(filter); err != nil {
		return err
	}
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && len(level) > 1 || level == "#" && i < len(levels)-1 {
			return errors.New("is malformed: + stands for one whole level, and # for the last")
		}
	}
	switch first := levels[0]; {
	case strings.HasPrefix(first, "$"):
		return errors.New("starts with $, which brokers keep for themselves")
	case first == "v1" || first == "+" || first == "#":
		return errors.New("would cover ThingsBoard's topics under v1/: start it with another name")
	}
	return nil
}
