package entity

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const maxNameLength = 255

// markup is what a browser would take for a tag or a script; "t < 5" is neither.
var markup = regexp.MustCompile(`(?i)<[a-z/!?]|javascript:`)

// CheckName tells why name cannot be the name of a device or another entity.
// The error is a model.ErrInvalid that reads on from the field: "is blank".
func CheckName(name string) error {
	if strings.TrimSpace(name) == "" {
		return model.Invalidf("is blank")
	}
	return checkLabel(name)
}

func checkLabel(label string) error {
	switch {
	case !utf8.ValidString(label):
		return model.Invalidf("is not valid UTF-8")
	case utf8.RuneCountInString(label) > maxNameLength:
		return model.Invalidf("is longer than %d characters", maxNameLength)
	case strings.ContainsFunc(label, unicode.IsControl):
		return model.Invalidf("holds a control character")
	case markup.MatchString(label):
		return model.Invalidf("holds markup")
	}
	return nil
}

// checkProse is for free text, which may have many lines.
func checkProse(text string) error {
	if !db.Storable(text) {
		return errors.New("holds NUL or is not valid UTF-8")
	}
	return nil
}

func oneOf(allowed ...string) func(string) error {
	return func(text string) error {
		if !slices.Contains(allowed, text) {
			return fmt.Errorf("must be one of %s", strings.Join(allowed, ", "))
		}
		return nil
	}
}

// field is a text to check; a nil one passes.
type field struct {
	name  string
	text  *string
	check func(string) error
}

// checkFields names the first field that fails its check.
func checkFields(fields ...field) error {
	for _, f := range fields {
		if f.text == nil {
			continue
		}
		if err := f.check(*f.text); err != nil {
			return model.Invalidf("%s %v", f.name, err)
		}
	}
	return nil
}
