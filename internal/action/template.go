package action

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

const (
	opening       = "${"
	readingPrefix = "value."
)

// facts is what placeholders can name.
type facts struct {
	model.AlarmEvent
	Cause
}

var placeholders = map[string]func(*facts) string{
	"deviceName": func(f *facts) string { return f.Device.Name },
	"alarmType":  func(f *facts) string { return f.Alarm.Type },
	"severity":   func(f *facts) string { return string(f.Alarm.Severity) },
	"traceId":    (*facts).traceID,
	"alarmId":    func(f *facts) string { return f.Alarm.ID.String() },
}

func (f *facts) lookUp(placeholder string) (string, error) {
	key, isReading := strings.CutPrefix(placeholder, readingPrefix)
	if !isReading {
		return placeholders[placeholder](f), nil
	}
	changedAt := f.Alarm.EndTs
	if f.Change == model.AlarmCleared {
		changedAt = f.Alarm.ClearTs
	}
	// Of a report's several samples in time: the one that changed the alarm, or else the newest.
	var chosen *model.Reading
	for i := range f.Readings {
		switch reading := &f.Readings[i]; {
		case reading.Key != key:
		case reading.Time/1e6 == changedAt:
			return reading.Value.String(), nil
		case chosen == nil || reading.Time >= chosen.Time:
			chosen = reading
		}
	}
	if chosen == nil {
		return "", errors.New("is not in the report")
	}
	return chosen.Value.String(), nil
}

// syntax is how a kind of text holds placeholders and their values.
type syntax struct {
	maxBytes int
	// decode reads a placeholder's name as the text spells it.
	decode func(spelt string) (string, error)
	// encode fits a value to its place, or tells why it cannot stand there.
	encode func(value string) (string, error)
}

// template is text with placeholders: each name stands between two literals.
type template struct {
	syntax
	literals, names []string
}

func parseTemplate(text string, within syntax) (*template, error) {
	if len(text) > within.maxBytes {
		return nil, fmt.Errorf("is longer than %d bytes", within.maxBytes)
	}
	t := &template{syntax: within}
	for {
		literal, rest, found := strings.Cut(text, opening)
		t.literals = append(t.literals, literal)
		if !found {
			return t, nil
		}
		spelt, rest, closed := strings.Cut(rest, "}")
		name, err := within.decode(spelt)
		if !closed || err != nil || strings.Contains(name, opening) {
			return nil, fmt.Errorf("has no } to close %.40q", opening+spelt)
		}
		if key, isReading := strings.CutPrefix(name, readingPrefix); placeholders[name] == nil && (!isReading || key == "") {
			return nil, fmt.Errorf("has the unknown placeholder ${%.64s}: use %s or %sKEY",
				name, strings.Join(slices.Sorted(maps.Keys(placeholders)), ", "), readingPrefix)
		}
		t.names, text = append(t.names, name), rest
	}
}

// render never looks for placeholders in a value.
func (t *template) render(f *facts) (string, error) {
	text := []byte(t.literals[0])
	for i, name := range t.names {
		value, err := f.lookUp(name)
		if err == nil {
			value, err = t.encode(value)
		}
		if err != nil {
			return "", fmt.Errorf("${%s} %w", name, err)
		}
		if text = append(append(text, value...), t.literals[i+1]...); len(text) > t.maxBytes {
			return "", fmt.Errorf("${%s} makes the command longer than %d bytes", name, t.maxBytes)
		}
	}
	return string(text), nil
}
