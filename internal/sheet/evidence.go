package sheet

import (
	"bytes"
	"errors"
	"io"
)

// habits are ways of writing that some cells leave no doubt about.
type habits uint8

const (
	decimalPoint habits = 1 << iota
	decimalComma
	dayFirst
	monthFirst

	anyDecimal = decimalPoint | decimalComma
	anyOrder   = dayFirst | monthFirst
)

// evidence is what the head of a file shows.
type evidence struct {
	columns map[int]habits
	file    habits
}

// evidence is gathered when the first cell needs it.
func (r *Reader) evidence() *evidence {
	if r.shown != nil {
		return r.shown
	}
	r.shown = &evidence{columns: map[int]habits{}}
	head := r.source.head[r.source.rowsStart:]
	if len(r.source.head) == headBytes {
		head = head[:bytes.LastIndexByte(head, '\n')+1]
	}
	records := newRecords(bytes.NewReader(head), r.options.Separator)
	for {
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			return r.shown
		}
		if trim(cells); err == nil && r.check(cells) == nil {
			r.shown.add(cells)
		}
	}
}

func (e *evidence) add(cells []string) {
	for column, cell := range cells {
		if shown := decimalShownBy(cell) | orderShownBy(cell); shown != 0 {
			e.columns[column] |= shown
			e.file |= shown
		}
	}
}

// decimalOf settles a number such as 1,234, whose one mark would be decimal under
// the given habit. Only its own column can make it a mark between thousands.
func (r *Reader) decimalOf(column int, asDecimal habits) habits {
	shown := r.evidence()
	inColumn, inFile := shown.columns[column]&anyDecimal, shown.file&anyDecimal
	switch {
	case inColumn != 0:
		return inColumn
	case inFile == asDecimal:
		return asDecimal
	case asDecimal == decimalPoint && r.options.Separator == ',' && inFile != decimalComma:
		// Where decimals have commas, spreadsheets put semicolons between cells.
		return decimalPoint
	}
	return 0
}
