package alarms

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// predicate is false for a value that cannot be read as its type.
type predicate func(model.Value) bool

var numericOperations = map[string]func(value, limit float64) bool{
	"EQUAL":            func(value, limit float64) bool { return value == limit },
	"NOT_EQUAL":        func(value, limit float64) bool { return value != limit },
	"GREATER":          func(value, limit float64) bool { return value > limit },
	"LESS":             func(value, limit float64) bool { return value < limit },
	"GREATER_OR_EQUAL": func(value, limit float64) bool { return value >= limit },
	"LESS_OR_EQUAL":    func(value, limit float64) bool { return value <= limit },
}

var booleanOperations = map[string]func(value, wanted bool) bool{
	"EQUAL":     func(value, wanted bool) bool { return value == wanted },
	"NOT_EQUAL": func(value, wanted bool) bool { return value != wanted },
}

var stringOperations = map[string]func(value, operand string) bool{
	"EQUAL":        func(value, operand string) bool { return value == operand },
	"NOT_EQUAL":    func(value, operand string) bool { return value != operand },
	"STARTS_WITH":  strings.HasPrefix,
	"ENDS_WITH":    strings.HasSuffix,
	"CONTAINS":     strings.Contains,
	"NOT_CONTAINS": func(value, operand string) bool { return !strings.Contains(value, operand) },
	"IN":           inList,
	"NOT_IN":       func(value, list string) bool { return !inList(value, list) },
}

func inList(value, list string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(item) == value {
			return true
		}
	}
	return false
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

func (d *predicateDefinition) asText(value model.Value) (string, bool) {
	if d.IgnoreCase {
		return strings.ToLower(value.String()), value.Kind() != model.KindNone
	}
	return value.String(), value.Kind() != model.KindNone
}

func (d *predicateDefinition) compile(path string) (predicate, error) {
	switch d.Type {
	case "NUMERIC":
		return comparison(d, path, numericOperations, asNumber)
	case "BOOLEAN":
		return comparison(d, path, booleanOperations, asBoolean)
	case "STRING":
		return comparison(d, path, stringOperations, d.asText)
	case "COMPLEX":
		return d.combination(path)
	default:
		return nil, model.Invalidf("%s.type is %q: it must be NUMERIC, BOOLEAN, STRING or COMPLEX", path, d.Type)
	}
}

func comparison[T any](d *predicateDefinition, path string, operations map[string]func(T, T) bool, as func(model.Value) (T, bool)) (predicate, error) {
	compare := operations[d.Operation]
	if compare == nil {
		return nil, model.Invalidf("%s.operation is %q: it must be one of %s", path, d.Operation, strings.Join(slices.Sorted(maps.Keys(operations)), ", "))
	}
	given := d.Value.UserValue
	if given == nil {
		given = d.Value.DefaultValue
	}
	operand, ok := as(scalar(given))
	if !ok {
		return nil, model.Invalidf("%s.value.defaultValue must be a %s value", path, strings.ToLower(d.Type))
	}
	return func(value model.Value) bool {
		converted, ok := as(value)
		return ok && compare(converted, operand)
	}, nil
}

func (d *predicateDefinition) combination(path string) (predicate, error) {
	if d.Operation != "AND" && d.Operation != "OR" {
		return nil, model.Invalidf("%s.operation is %q: it must be AND or OR", path, d.Operation)
	}
	if len(d.Predicates) == 0 {
		return nil, model.Invalidf("%s.predicates is empty", path)
	}
	parts := make([]predicate, len(d.Predicates))
	for i := range parts {
		var err error
		if parts[i], err = d.Predicates[i].compile(fmt.Sprintf("%s.predicates[%d]", path, i)); err != nil {
			return nil, err
		}
	}
	decisive := d.Operation == "OR"
	return func(value model.Value) bool {
		for _, part := range parts {
			if part(value) == decisive {
				return decisive
			}
		}
		return !decisive
	}, nil
}
