// Package yamljson writes JSON as YAML fit for a diff, and reads it back.
// Unlike converters that go through Go values, it keeps each number's digits.
package yamljson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// What aliases may expand a document to: so many values, and so many times its size.
const (
	maxValues = 1 << 20
	maxGrowth = 20
)

// Marshal writes value's JSON form, with the members of each object sorted.
func Marshal(value any) (string, error) {
	document, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(nodeOf(tree)), encoder.Close())
	return text.String(), err
}

func nodeOf(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, nodeOf(name), nodeOf(value[name]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, element := range value {
			node.Content = append(node.Content, nodeOf(element))
		}
		return node
	case string:
		return textNode(value)
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
	}
}

// textNode lets a script of many lines stay one line for each.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// The encoder's block style loses some leading space, and it does not know our numbers or quote its merge key.
	if strings.TrimLeftFunc(text, unicode.IsSpace) != text || isNumber(text) || text == mergeKey {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

const mergeKey = "<<"

func isNumber(text string) bool {
	return text != "" && strings.ContainsRune("-0123456789", rune(text[0])) && json.Valid([]byte(text))
}

// Unmarshal reads one YAML document into a value with JSON tags. A member that it lacks is an error.
func Unmarshal(text string, into any) error {
	var root, more yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(text))
	switch err := documents.Decode(&root); {
	case errors.Is(err, io.EOF):
		return errors.New("it is empty")
	case err != nil:
		return err
	case !errors.Is(documents.Decode(&more), io.EOF):
		return errors.New(`it has more than one document: remove the "---" between them`)
	}
	tree, err := (&reader{room: maxGrowth * len(text)}).valueOf(root.Content[0], 0)
	if err != nil {
		return err
	}
	var document bytes.Buffer
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(tree); err != nil {
		return err
	}
	decoder := json.NewDecoder(&document)
	decoder.DisallowUnknownFields()
	return inYAMLTerms(decoder.Decode(into))
}

func inYAMLTerms(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wanted := map[reflect.Kind]string{
			reflect.String: "text: put it in quotes", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Struct: "a mapping", reflect.Map: "a mapping",
		}[mismatch.Type.Kind()]
		return fmt.Errorf("%s has a %s, and needs %s", cmp.Or(mismatch.Field, "it"), mismatch.Value, cmp.Or(wanted, "a number that fits "+mismatch.Type.Kind().String()))
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

type reader struct {
	values int
	// room is in bytes.
	room int
}

func (r *reader) valueOf(node *yaml.Node, depth int) (any, error) {
	const maxDepth = 1000
	if r.values++; r.values > maxValues || depth > maxDepth {
		return nil, fmt.Errorf("line %d: it has more than %d values, or they nest more than %d deep", node.Line, maxValues, maxDepth)
	}
	if r.room -= 1 + len(node.Value); r.room < 0 {
		return nil, fmt.Errorf("line %d: aliases make it more than %d times as large: write some values out", node.Line, maxGrowth)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return r.valueOf(node.Alias, depth+1)
	case yaml.MappingNode:
		return r.objectOf(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, element := range node.Content {
			var err error
			if list[i], err = r.valueOf(element, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return scalarOf(node)
	}
}

func (r *reader) objectOf(node *yaml.Node, depth int) (_ any, err error) {
	object := map[string]any{}
	for member := range slices.Chunk(node.Content, 2) {
		name := member[0]
		r.room -= len(name.Value)
		switch _, repeated := object[name.Value]; {
		case repeated:
			return nil, fmt.Errorf("line %d: %q is given twice", name.Line, name.Value)
		case name.Kind != yaml.ScalarNode || name.Tag == "!!merge":
			return nil, fmt.Errorf("line %d: a name must be plain text, not %s, a list or a mapping", name.Line, mergeKey)
		}
		if object[name.Value], err = r.valueOf(member[1], depth+1); err != nil {
			return nil, err
		}
	}
	return object, nil
}

// scalarOf takes for a number only what JSON would, so 007 and 0x1F stay text.
func scalarOf(node *yaml.Node) (any, error) {
	switch {
	case node.Style == 0 && isNumber(node.Value):
		return json.Number(node.Value), nil
	case node.Tag == "!!null":
		return nil, nil
	case node.Tag == "!!bool":
		return strconv.ParseBool(node.Value)
	default:
		return node.Value, nil
	}
}
