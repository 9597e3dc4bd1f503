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

type operation[T any] struct {
	holds func(value T, against operand[T]) bool
	// items, if set, reads the operand as a list, so that this work is done once.
	items func(operand T) map[string]bool
}

// operand is what a value is compared with. If it is not usable, no operation holds.
type operand[T any] struct {
	usable bool
	value  T
	items  map[string]bool
}

var (
	numbers = domain[float64]{asNumber, map[string]operation[float64]{
		"EQUAL":            equal[float64](),
		"NOT_EQUAL":        not(equal[float64]()),
		"GREATER":          {holds: func(value float64, limit operand[float64]) bool { return value > limit.value }},
		"LESS":             {holds: func(value float64, limit operand[float64]) bool { return value < limit.value }},
		"GREATER_OR_EQUAL": {holds: func(value float64, limit operand[float64]) bool { return value >= limit.value }},
		"LESS_OR_EQUAL":    {holds: func(value float64, limit operand[float64]) bool { return value <= limit.value }},
	}}
	booleans = domain[bool]{asBoolean, map[string]operation[bool]{"EQUAL": equal[bool](), "NOT_EQUAL": not(equal[bool]())}}
	texts    = domain[string]{asText, map[string]operation[string]{
		"EQUAL":        equal[string](),
		"NOT_EQUAL":    not(equal[string]()),
		"STARTS_WITH":  by(strings.HasPrefix),
		"ENDS_WITH":    by(strings.HasSuffix),
		"CONTAINS":     by(strings.Contains),
		"NOT_CONTAINS": not(by(strings.Contains)),
		"IN":           inList,
		"NOT_IN":       not(inList),
	}}
	caseBlindTexts = domain[string]{asLowerText, texts.operations}

	inList = operation[string]{func(value string, list operand[string]) bool { return list.items[value] }, itemsOf}
)

func equal[T comparable]() operation[T] {
	return operation[T]{holds: func(value T, other operand[T]) bool { return value == other.value }}
}

func not[T any](positive operation[T]) operation[T] {
	return operation[T]{func(value T, against operand[T]) bool { return !positive.holds(value, against) }, positive.items}
}

func by(compare func(value, operand string) bool) operation[string] {
	return operation[string]{holds: func(value string, part operand[string]) bool { return compare(value, part.value) }}
}

func itemsOf(list string) map[string]bool {
	items := map[string]bool{}
	for item := range strings.SplitSeq(list, ",") {
		items[strings.TrimSpace(item)] = true
	}
	return items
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
