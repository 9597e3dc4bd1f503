package predicate

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

func compileJSON(t *testing.T, text string, bind Binder) (Test, error) {
	t.Helper()
	var p Predicate
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		t.Fatal(err)
	}
	return p.Compile("p", bind)
}

func TestOperations(t *testing.T) {
	for _, c := range []struct {
		kind, operation string
		operand         any
		holds, fails    model.Value
	}{
		{"NUMERIC", "EQUAL", 5.0, model.String("5.00"), model.Int(6)},
		{"NUMERIC", "NOT_EQUAL", 5.0, model.Int(6), model.String("six")},
		{"NUMERIC", "GREATER", 0.0, model.Bool(true), model.Int(0)},
		{"NUMERIC", "LESS", "5", model.Float(4.5), model.Int(5)},
		{"NUMERIC", "GREATER_OR_EQUAL", 5.0, model.Int(5), model.Float(4.9)},
		{"NUMERIC", "LESS_OR_EQUAL", 5.0, model.Int(5), model.Float(5.1)},
		{"BOOLEAN", "EQUAL", true, model.String("TRUE"), model.Int(0)},
		{"BOOLEAN", "NOT_EQUAL", true, model.Bool(false), model.String("no")},
		{"STRING", "EQUAL", "7", model.Int(7), model.String("07")},
		{"STRING", "NOT_EQUAL", "on", model.String("ON"), model.String("on")},
		{"STRING", "STARTS_WITH", "a%", model.String("a%b"), model.String("ab")},
		{"STRING", "ENDS_WITH", "b", model.String("ab"), model.String("ba")},
		{"STRING", "CONTAINS", "b", model.String("abc"), model.String("ac")},
		{"STRING", "NOT_CONTAINS", "b", model.String("ac"), model.String("abc")},
		{"STRING", "IN", "a, b c", model.String("b c"), model.String("b")},
		{"STRING", "NOT_IN", "a, b", model.String("c"), model.String("b")},
	} {
		p := Predicate{Type: c.kind, Operation: c.operation, Value: Operand{DefaultValue: c.operand}}
		test, err := p.Compile("p", nil)
		if err != nil || !test(c.holds) || test(c.fails) || test(model.Value{}) {
			t.Errorf("%s %s %v: want true for %v, and false for %v and for no value; error %v", c.kind, c.operation, c.operand, c.holds, c.fails, err)
		}
	}
}

func TestOperandIsTheUsersThenTheDynamicThenTheDefault(t *testing.T) {
	var current model.Value
	bind := func(DynamicValue, string) (func() model.Value, error) {
		return func() model.Value { return current }, nil
	}
	const source = `"dynamicValue":{"sourceType":"CURRENT_USER","sourceAttribute":"a"}`
	for operand, wanted := range map[string][4]int64{
		source + `,"defaultValue":1`:               {1, 7, 1, 1},
		source + `,"defaultValue":1,"userValue":2`: {2, 2, 2, 2},
		source: {0, 7, 0, 0},
		`"dynamicValue":{"sourceType":null},"defaultValue":1`: {1, 1, 1, 1},
	} {
		test, err := compileJSON(t, `{"type":"NUMERIC","operation":"EQUAL","value":{`+operand+`}}`, bind)
		if err != nil {
			t.Fatal(err)
		}
		for i, dynamic := range []model.Value{{}, model.Int(7), model.String("no number"), {}} {
			current = dynamic
			for value := int64(1); value < 9; value++ {
				if got := test(model.Int(value)); got != (value == wanted[i]) {
					t.Errorf("%s, with the attribute at %q: %d gives %v", operand, dynamic, value, got)
				}
			}
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, wanted := range map[string]string{
		`{}`:                                   "p.type",
		`{"type":"STRING","operation":"LESS"}`: "p.operation",
		`{"type":"COMPLEX","operation":"OR"}`:  "p.predicates is empty",
		`{"type":"COMPLEX","operation":"OR","predicates":[{"type":"NUMERIC","operation":"LESS"}]}`: "p.predicates[0].value.defaultValue",
	} {
		if _, err := compileJSON(t, text, nil); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%s: error %v does not name %s", text, err, wanted)
		}
	}
}
