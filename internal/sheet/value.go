package sheet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// failures are what spreadsheets and programs write where a calculation failed.
var failures = []string{"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "NaN", "Inf", "Infinity", "∞"}

var errFailure = errors.New("is not a value: empty the cell, or put ' before it to keep it as text")

// Value gives a cell as a number, a boolean, JSON or else text. An empty cell is the zero Value.
func (row Row) Value(column int) (model.Value, error) {
	cell := row.cell(column)
	if cell == "" {
		return model.Value{}, nil
	}
	if text, marked := unguard(cell); marked {
		return model.String(text), nil
	}
	value, err := row.reader.number(column, cell)
	if err == nil && !isSet(value) {
		value, err = word(cell)
	}
	if err != nil {
		return model.Value{}, row.blame(column, cell, err)
	}
	return value, nil
}

// number gives the zero Value for a cell that is none.
func (r *Reader) number(column int, cell string) (model.Value, error) {
	withPoint, withComma := readBothWays(cell)
	switch {
	case r.options.Decimal == '.':
		return withPoint, nil
	case r.options.Decimal == ',':
		return withComma, nil
	case !isSet(withPoint) || !isSet(withComma) || withPoint == withComma:
		return cmp.Or(withPoint, withComma), nil
	}
	asDecimal := decimalComma
	if withPoint.Kind() == model.KindFloat {
		asDecimal = decimalPoint
	}
	switch r.decimalOf(column, asDecimal) {
	case decimalPoint:
		return withPoint, nil
	case decimalComma:
		return withComma, nil
	}
	return model.Value{}, fmt.Errorf("is %v with a decimal point, but %v with a decimal comma: set decimal to point or comma", withPoint, withComma)
}

// word reads a cell that is neither empty nor a number.
func word(cell string) (model.Value, error) {
	unsigned := strings.TrimLeft(cell, "+-")
	switch {
	case strings.EqualFold(cell, "true"):
		return model.Bool(true), nil
	case strings.EqualFold(cell, "false"):
		return model.Bool(false), nil
	case slices.ContainsFunc(failures, func(failure string) bool { return strings.EqualFold(unsigned, failure) }):
		return model.Value{}, errFailure
	case cell[0] == '{' || cell[0] == '[':
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(cell)) == nil {
			return model.JSON(compact.String()), nil
		}
	}
	return model.String(cell), nil
}

// Bool reads a cell that can only mean yes or no.
func (row Row) Bool(column int) (bool, error) {
	switch cell := row.Text(column); strings.ToLower(cell) {
	case "true", "yes", "1":
		return true, nil
	case "false", "no", "0":
		return false, nil
	default:
		return false, row.blame(column, cell, errors.New("must be true or false"))
	}
}
