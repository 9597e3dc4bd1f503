package bulk

import (
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

// cellReader reads the values of keys, and remembers what each has held.
type cellReader map[string]*held

type held struct {
	numbers bool
	// text is the first that was not marked as such.
	text Remark
}

// read takes a cell that is not empty. Text among numbers is mostly a unit, a
// remark or a slip, so the result gets a note of it, once for each key.
func (c cellReader) read(row sheet.Row, column int, key string, asText bool, result *Result) (model.Value, error) {
	if asText || row.MarkedAsText(column) {
		return model.String(row.Text(column)), nil
	}
	value, err := row.Value(column)
	seen := c[key]
	if seen == nil {
		seen = &held{}
		c[key] = seen
	}
	switch kind := value.Kind(); {
	case kind == model.KindString && seen.text.Line == 0:
		seen.text = Remark{row.Line, value.String()}
	case (kind == model.KindInt || kind == model.KindFloat) && !seen.numbers:
		seen.numbers = true
	default:
		return value, err
	}
	if seen.numbers && seen.text.Line > 0 {
		result.note(seen.text.Line, "%.60q is stored as text, though %.60q has numbers in other rows", seen.text.Message, key)
	}
	return value, nil
}

// textColumns marks the columns that the options name.
func (o Options) textColumns(header []string) (map[int]bool, error) {
	marked := map[int]bool{}
	for _, name := range o.TextColumns {
		column := sheet.Names{name}.In(header)
		if column < 0 {
			return nil, model.Invalidf("text names the column %.60q, which the file does not have", name)
		}
		marked[column] = true
	}
	return marked, nil
}
