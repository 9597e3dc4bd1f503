package predicate

import (
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// domain is a type of predicate: how it reads a value, and what it can ask of one.
type domain[T any] struct {
	read       func(model.Value) (T, bool)
	operations map[string]operation[T]
}

// operation takes its operand first, so that work on it is done once.
type operation[T any] func(operand T) func(value T) bool

var (
	numbers = domain[float64]{asNumber, map[string]operation[float64]{
		"EQUAL":            equal[float64],
		"NOT_EQUAL":        not(equal[float64]),
		"GREATER":          func(limit float64) func(float64) bool { return func(value float64) bool { return value > limit } },
		"LESS":             func(limit float64) func(float64) bool { return func(value float64) bool { return value < limit } },
		"GREATER_OR_EQUAL": func(limit float64) func(float64) bool { return func(value float64) bool { return value >= limit } },
		"LESS_OR_EQUAL":    func(limit float64) func(float64) bool { return func(value float64) bool { return value <= limit } },
	}}
	booleans = domain[bool]{asBoolean, map[string]operation[bool]{"EQUAL": equal[bool], "NOT_EQUAL": not(equal[bool])}}
	texts    = domain[string]{asText, map[string]operation[string]{
		"EQUAL":        equal[string],
		"NOT_EQUAL":    not(equal[string]),
		"STARTS_WITH":  by(strings.HasPrefix),
		"ENDS_WITH":    by(strings.HasSuffix),
		"CONTAINS":     by(strings.Contains),
		"NOT_CONTAINS": not(by(strings.Contains)),
		"IN":           inList,
		"NOT_IN":       not(inList),
	}}
	caseBlindTexts = domain[string]{asLowerText, texts.operations}
)

func equal[T comparable](operand T) func(T) bool {
	return func(value T) bool { return value == operand }
}

func not[T any](positive operation[T]) operation[T] {
	return func(operand T) func(T) bool {
		holds := positive(operand)
		return func(value T) bool { return !holds(value) }
	}
}

func by(compare func(value, operand string) bool) operation[string] {
	return func(operand string) func(string) bool {
		return func(value string) bool { return compare(value, operand) }
	}
}

func inList(list string) func(string) bool {
	items := map[string]bool{}
	for item := range strings.SplitSeq(list, ",") {
		items[strings.TrimSpace(item)] = true
	}
	return func(value string) bool { return items[value] }
}

func asNumber(value model.Value) (float64, bool) {
	if value.Kind() == model.KindBool {
		return float64(value.Int()), true
	}
	return value.Number()
}

func asBoolean(value model.Value) (truth, ok bool) {
	if number, ok := asNumber(value); ok {
		return number > 0, true
	}
	truth = strings.EqualFold(value.String(), "true")
	return truth, truth || strings.EqualFold(value.String(), "false")
}

func asText(value model.Value) (string, bool) { return value.String(), value.Kind() != model.KindNone }

func asLowerText(value model.Value) (string, bool) {
	text, ok := asText(value)
	return strings.ToLower(text), ok
}
