package sheet

import (
	"bufio"
	"encoding/csv"
	"io"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/model"
)

// Writer writes a table that a spreadsheet opens without running or converting
// any text in it, and from which a Reader gets the same values and types.
type Writer struct {
	records      *csv.Writer
	decimalComma bool
	cells        []string
	// guarded remembers the last text of each column, as names repeat down a table.
	guarded map[int]guardedText
}

type guardedText struct{ text, cell string }

// NewWriter begins a table with its header. With decimalComma, cells are separated by semicolons.
func NewWriter(out io.Writer, decimalComma bool, header ...string) (*Writer, error) {
	buffer := bufio.NewWriter(out)
	_, _ = buffer.WriteRune('\uFEFF') // Excel needs it to read UTF-8. An empty buffer has room.
	w := &Writer{records: csv.NewWriter(buffer), decimalComma: decimalComma, guarded: map[int]guardedText{}}
	if decimalComma {
		w.records.Comma = ';'
	}
	for _, name := range header {
		w.Text(name)
	}
	return w, w.EndRow()
}

// Text adds a cell to the row.
func (w *Writer) Text(text string) {
	last, known := w.guarded[len(w.cells)]
	if !known || last.text != text {
		last = guardedText{text, guard(text)}
		w.guarded[len(w.cells)] = last
	}
	w.cells = append(w.cells, last.cell)
}

// Value adds a cell to the row. The zero Value makes an empty one.
func (w *Writer) Value(value model.Value) {
	cell := value.String()
	switch {
	case value.Kind() == model.KindString:
		w.Text(cell)
		return
	case value.Kind() == model.KindFloat && w.decimalComma:
		if cell = strings.Replace(cell, ".", ",", 1); parseNumber(cell, '.').Kind() == model.KindInt {
			cell += "0" // or 1,234 could be read as a thousand
		}
	}
	w.cells = append(w.cells, cell)
}

// Time adds a cell to the row, with the offset of the moment's zone.
func (w *Writer) Time(moment time.Time) { w.cells = append(w.cells, moment.Format(time.RFC3339Nano)) }

// EndRow writes the cells that were added.
func (w *Writer) EndRow() error {
	err := w.records.Write(w.cells)
	w.cells = w.cells[:0]
	return err
}

// Flush must follow the last row.
func (w *Writer) Flush() error {
	w.records.Flush()
	return w.records.Error()
}
