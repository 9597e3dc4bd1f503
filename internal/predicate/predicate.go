// Package predicate evaluates ThingsBoard's key filter predicates, for alarm rules and entity queries.
package predicate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// Predicate is a condition on one value, as ThingsBoard writes it.
type Predicate struct {
	Type       string      `json:"type" doc:"NUMERIC, BOOLEAN, STRING or COMPLEX."`
	Operation  string      `json:"operation"`
	IgnoreCase bool        `json:"ignoreCase"`
	Value      Operand     `json:"value"`
	Predicates []Predicate `json:"predicates" doc:"The parts of a COMPLEX predicate."`
}

// Operand is what a value is compared with: the first of these that there is.
type Operand struct {
	UserValue    any           `json:"userValue"`
	DynamicValue *DynamicValue `json:"dynamicValue"`
	DefaultValue any           `json:"defaultValue"`
}

// DynamicValue names an attribute that holds an operand.
type DynamicValue struct {
	SourceType      string `json:"sourceType" doc:"CURRENT_DEVICE, CURRENT_USER, CURRENT_CUSTOMER or CURRENT_TENANT."`
	SourceAttribute string `json:"sourceAttribute"`
	Inherit         bool   `json:"inherit" doc:"Go on to the customer, then the tenant, if the source lacks the attribute."`
}

// Test is false for a value that cannot be read as the predicate's type.
type Test func(model.Value) bool

// Binder gives a function that yields a dynamic value whenever a Test runs, or the zero Value if there is none.
type Binder func(source DynamicValue, path string) (func() model.Value, error)

// Compile names what is wrong by its path. With a nil bind, dynamic values are
// passed over, and the Test is safe for concurrent use.
func (p *Predicate) Compile(path string, bind Binder) (Test, error) {
	switch p.Type {
	case "NUMERIC":
		return numbers.compile(p, path, bind)
	case "BOOLEAN":
		return booleans.compile(p, path, bind)
	case "STRING":
		if p.IgnoreCase {
			return caseBlindTexts.compile(p, path, bind)
		}
		return texts.compile(p, path, bind)
	case "COMPLEX":
		return p.combination(path, bind)
	default:
		return nil, model.Invalidf("%s.type is %.40q: it must be NUMERIC, BOOLEAN, STRING or COMPLEX", path, p.Type)
	}
}

// Size counts the predicate and all its parts.
func (p *Predicate) Size() int {
	size := 1
	for i := range p.Predicates {
		size += p.Predicates[i].Size()
	}
	return size
}

func (p *Predicate) combination(path string, bind Binder) (Test, error) {
	if p.Operation != "AND" && p.Operation != "OR" {
		return nil, model.Invalidf("%s.operation is %.40q: it must be AND or OR", path, p.Operation)
	}
	if len(p.Predicates) == 0 {
		return nil, model.Invalidf("%s.predicates is empty", path)
	}
	parts := make([]Test, len(p.Predicates))
	for i := range parts {
		var err error
		if parts[i], err = p.Predicates[i].Compile(fmt.Sprintf("%s.predicates[%d]", path, i), bind); err != nil {
			return nil, err
		}
	}
	decisive := p.Operation == "OR"
	return func(value model.Value) bool {
		for _, part := range parts {
			if part(value) == decisive {
				return decisive
			}
		}
		return !decisive
	}, nil
}

func (d domain[T]) compile(p *Predicate, path string, bind Binder) (Test, error) {
	operation, known := d.operations[p.Operation]
	if !known {
		return nil, model.Invalidf("%s.operation is %.40q: it must be one of %s", path, p.Operation, strings.Join(slices.Sorted(maps.Keys(d.operations)), ", "))
	}
	given, source := p.Value.DefaultValue, p.Value.DynamicValue
	if p.Value.UserValue != nil {
		given, source = p.Value.UserValue, nil
	}
	// ThingsBoard's forms leave an empty source behind.
	dynamic := bind != nil && source != nil && source.SourceType != ""
	fixed := d.operand(operation, Scalar(given))
	if !fixed.usable && (!dynamic || given != nil) {
		return nil, model.Invalidf("%s.value.defaultValue must be a %s value", path, strings.ToLower(p.Type))
	}
	if !dynamic {
		return func(value model.Value) bool {
			converted, ok := d.read(value)
			return ok && operation.holds(converted, fixed)
		}, nil
	}
	current, err := bind(*source, path+".value.dynamicValue")
	if err != nil {
		return nil, err
	}
	return d.following(operation, current, fixed), nil
}

func (d domain[T]) operand(of operation[T], given model.Value) (o operand[T]) {
	if o.value, o.usable = d.read(given); o.usable && of.items != nil {
		o.items = of.items(o.value)
	}
	return o
}

// following tests against the current operand, or the fallback while there is no usable one.
// A new number costs no allocation, since each device may have its own.
func (d domain[T]) following(operation operation[T], current func() model.Value, fallback operand[T]) Test {
	held, against := model.Value{}, fallback
	return func(value model.Value) bool {
		if given := current(); given != held {
			if held, against = given, d.operand(operation, given); !against.usable {
				against = fallback
			}
		}
		converted, ok := d.read(value)
		return ok && against.usable && operation.holds(converted, against)
	}
}

// Scalar gives the zero Value for anything but a decoded JSON number, string or boolean.
func Scalar(decoded any) model.Value {
	switch value := decoded.(type) {
	case float64:
		if whole := int64(value); float64(whole) == value {
			return model.Int(whole)
		}
		return model.Float(value)
	case string:
		return model.String(value)
	case bool:
		return model.Bool(value)
	default:
		return model.Value{}
	}
}
