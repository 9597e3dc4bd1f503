package alarms

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/predicate"
)

// members has the names of the members that rules read, by their skeleton.
var members = membersOf(reflect.TypeFor[definition](), map[string][]string{})

func membersOf(t reflect.Type, found map[string][]string) map[string][]string {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		membersOf(t.Elem(), found)
	case reflect.Struct:
		for field := range t.Fields() {
			name := field.Tag.Get("json")
			if name != "" {
				found[skeleton(name)] = append(found[skeleton(name)], name)
			}
			if field.Type != reflect.TypeFor[[]predicate.Predicate]() { // which holds itself
				membersOf(field.Type, found)
			}
		}
	}
	return found
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// skeleton is the same for clearRule, clear_rule and clearRules.
func skeleton(name string) string {
	return strings.TrimSuffix(separators.Replace(strings.ToLower(name)), "s")
}

// checkSpelling refuses a member that is nearly one of ours. Unknown members must pass,
// as ThingsBoard writes many, but a misspelt clearRule would leave the alarm on for ever.
func checkSpelling(value any, path string) error {
	switch value := value.(type) {
	case []any:
		for i, element := range value {
			if err := checkSpelling(element, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			meant := members[skeleton(name)]
			if len(meant) > 0 && !slices.ContainsFunc(meant, func(member string) bool { return strings.EqualFold(member, name) }) {
				return model.Invalidf("%s.%.64s is not a member: write %s", path, name, meant[0])
			}
			if err := checkSpelling(value[name], path+"."+name); err != nil {
				return err
			}
		}
	}
	return nil
}
