package entity

import (
	"encoding/json"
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
	err := checkLine(label)
	if err == nil && markup.MatchString(label) {
		return model.Invalidf("holds markup")
	}
	return err
}

func checkLine(line string) error {
	switch {
	case !utf8.ValidString(line):
		return model.Invalidf("is not valid UTF-8")
	case utf8.RuneCountInString(line) > maxNameLength:
		return model.Invalidf("is longer than %d characters", maxNameLength)
	case strings.ContainsFunc(line, unicode.IsControl):
		return model.Invalidf("holds a control character")
	}
	return nil
}

func checkToken(token string) error {
	if token == "" || strings.TrimSpace(token) != token {
		return errors.New("is empty, or starts or ends with a space")
	}
	return checkLine(token)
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

// members splits a JSON object. It gives nil for anything else.
func members(document json.RawMessage) (object map[string]json.RawMessage) {
	if len(document) == 0 || json.Unmarshal(document, &object) != nil {
		return nil
	}
	return object
}

func isNull(document json.RawMessage) bool { return len(document) == 0 || string(document) == "null" }

// inSentence lowers the capital of a noun such as "Device profile", but not of "OTA package".
func inSentence(noun string) string {
	if unicode.IsUpper(rune(noun[1])) {
		return noun
	}
	return strings.ToLower(noun)
}

// typeOnly strips a member of a JSON object down to its type, for a configuration that holds secrets.
func typeOnly(document json.RawMessage, member string) json.RawMessage {
	object := members(document)
	if isNull(object[member]) {
		return document
	}
	// What was read as JSON can be written as JSON.
	object[member], _ = json.Marshal(map[string]json.RawMessage{"type": members(object[member])["type"]})
	stripped, _ := json.Marshal(object)
	return stripped
}
