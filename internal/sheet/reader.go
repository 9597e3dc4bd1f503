// Package sheet reads and writes CSV as spreadsheets save and open it. What
// can be read in two ways is settled by an option, by what the same file shows
// elsewhere, or not at all.
package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/model"
)

// Reader gives the rows of a table one by one. Its errors are model.ErrInvalid, but for those of its input.
type Reader struct {
	// Header holds the name of each column; an empty column's is "". It is nil after OpenBare.
	Header []string
	// HeaderLine is where the header is, from 1.
	HeaderLine int

	options Options
	source  *source
	records *csv.Reader
	// rawHeader is the header as it was written, and skipped the number of lines above it.
	rawHeader []byte
	skipped   int
	shown     *evidence
}

// Row is one line of a table, or several if a cell holds line breaks. It is valid until the next one is read.
type Row struct {
	Line int
	// Fault says why the row cannot be used. Later rows still can.
	Fault error

	reader *Reader
	cells  []string
}

// Open finds the table's separator and header: the widest of the first rows that has each required column.
func Open(input io.Reader, options Options, required ...Names) (*Reader, error) {
	r, err := newReader(input, options)
	if err != nil {
		return nil, err
	}
	header, err := r.findHeader(required)
	if err != nil {
		return nil, err
	}
	r.Header, r.HeaderLine, r.rawHeader = header.names, header.line+r.options.LineOffset, r.source.head[header.start:header.end]
	r.skipped = bytes.Count(r.source.head[:header.start], newline)
	r.start(header.separator, header.end)
	return r, nil
}

// OpenBare reads a table whose columns go by position, so that every line is a row. It needs options.Separator.
func OpenBare(input io.Reader, options Options) (*Reader, error) {
	r, err := newReader(input, options)
	if err == nil {
		r.start(r.options.Separator, r.source.declarationEnd)
	}
	return r, err
}

func newReader(input io.Reader, options Options) (*Reader, error) {
	text, err := openSource(input)
	if err != nil {
		return nil, err
	}
	if text.declared != 0 {
		options.Separator = text.declared
	}
	return &Reader{options: options, source: text}, nil
}

// start has the rows begin at an offset in the head.
func (r *Reader) start(separator rune, offset int) {
	r.options.Separator = separator
	r.options.LineOffset += bytes.Count(r.source.head[:offset], newline)
	r.source.startAt(offset)
	r.records = newRecords(r.source, separator)
}

func newRecords(text io.Reader, separator rune) *csv.Reader {
	records := csv.NewReader(text)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord = separator, -1, true
	records.TrimLeadingSpace = separator != '\t' // or it would swallow empty cells
	return records
}

// Next gives the next row that is not empty, or io.EOF. After any other error the rest of the file is unread.
func (r *Reader) Next() (Row, error) {
	for {
		cells, err := r.nextRecord()
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			return Row{Line: broken.StartLine + r.options.LineOffset, Fault: r.quoteFault(broken)}, nil
		}
		if err != nil {
			return Row{}, err
		}
		trim(cells)
		// Files that were joined repeat their header.
		if filled(cells) > 0 && !slices.Equal(cells, r.Header) {
			line, _ := r.records.FieldPos(0)
			return Row{Line: line + r.options.LineOffset, Fault: r.check(cells), reader: r, cells: cells}, nil
		}
	}
}

func (r *Reader) nextRecord() ([]string, error) {
	if !r.source.overrun {
		r.source.release(r.records.InputOffset())
		if cells, err := r.records.Read(); !r.source.overrun {
			return cells, err
		}
	}
	return nil, r.faultAt(r.source.lines+1, fmt.Errorf(`the row is longer than %d MiB: look for a quote (") that is not closed`, maxRowBytes>>20))
}

func (r *Reader) quoteFault(broken *csv.ParseError) error {
	const fix = `put the cell in quotes, and write each quote inside it twice`
	if broken.Line > broken.StartLine {
		return model.Invalidf(`a quote (") is not closed, so nothing up to line %d was read: %s`, broken.Line+r.options.LineOffset, fix)
	}
	return model.Invalidf(`a quote (") is out of place: %s`, fix)
}

func (r *Reader) check(cells []string) error {
	if err := checkEncoding(cells...); err != nil || r.Header == nil {
		return err
	}
	if len(cells) == 1 && filled(r.Header) > 1 {
		return model.Invalidf("%s is alone on its line, which has no %q between cells: complete the row or remove it", excerpt(cells[0]), r.options.Separator)
	}
	for i, cell := range cells {
		if cell != "" && (i >= len(r.Header) || r.Header[i] == "") {
			return model.Invalidf("column %d has a value but no header: name the column, or put quotes around a cell that holds %q", i+1, r.options.Separator)
		}
	}
	return nil
}

func checkEncoding(cells ...string) error {
	for _, cell := range cells {
		if !utf8.ValidString(cell) || strings.IndexByte(cell, 0) >= 0 {
			return model.Invalidf(`the text is not UTF-8, or holds NUL: save the file as "CSV UTF-8"`)
		}
	}
	return nil
}

func trim(cells []string) {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
}

// filled counts the cells that are not empty.
func filled(cells []string) (count int) {
	for _, cell := range cells {
		if cell != "" {
			count++
		}
	}
	return count
}

// Empty tells whether a column holds nothing in this row. A column that the row lacks, or -1, is empty.
func (row Row) Empty(column int) bool { return row.cell(column) == "" }

// Text gives a cell as text, whatever it looks like.
func (row Row) Text(column int) string {
	text, _ := unguard(row.cell(column))
	return text
}

// MarkedAsText tells whether a cell has the apostrophe that makes it text.
func (row Row) MarkedAsText(column int) bool {
	_, marked := unguard(row.cell(column))
	return marked
}

func (row Row) cell(column int) string {
	if column < 0 || column >= len(row.cells) {
		return ""
	}
	return row.cells[column]
}

// blame puts the column and the cell before a fault that reads on from them.
func (row Row) blame(column int, cell string, fault error) error {
	name := fmt.Sprint(column + 1)
	if column >= 0 && column < len(row.reader.Header) {
		name = excerpt(row.reader.Header[column])
	}
	return &model.CallerError{Kind: errors.Join(model.ErrInvalid, fault), Message: fmt.Sprintf("%s in column %s %v", excerpt(cell), name, fault)}
}

func excerpt(text string) string { return fmt.Sprintf("%.60q", text) }
