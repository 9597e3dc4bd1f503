package sheet

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace/millrace/internal/model"
)

// headerRows is how many rows are searched for the header.
const headerRows = 50

var separators = []rune{',', ';', '\t'}

// Names are what one column may be called, the best first. Letter case, spaces, _ and - do not count.
type Names []string

// In gives the index of the column, or -1.
func (n Names) In(header []string) int {
	for _, name := range n {
		name = fold(name)
		if i := slices.IndexFunc(header, func(cell string) bool { return fold(cell) == name }); i >= 0 {
			return i
		}
	}
	return -1
}

func fold(name string) string {
	return strings.Map(func(letter rune) rune {
		if unicode.IsSpace(letter) || letter == '_' || letter == '-' {
			return -1
		}
		return unicode.ToLower(letter)
	}, name)
}

// candidate is a row that may be the header.
type candidate struct {
	names      []string
	separator  rune
	line       int
	start, end int // in the head
}

// findHeader goes by width, since a line such as "Name,Weekly export" may stand above the table.
func (r *Reader) findHeader(required []Names) (candidate, error) {
	var best, widest candidate
	for _, c := range r.candidates() {
		if filled(c.names) > filled(widest.names) {
			widest = c
		}
		if filled(c.names) > filled(best.names) && missing(required, c.names) == nil {
			best = c
		}
	}
	switch {
	case best.names != nil:
		return best, r.checkHeader(best)
	case widest.names == nil:
		return best, model.Invalidf("the file has no table: it needs a header and rows")
	}
	if err := checkEncoding(widest.names...); err != nil {
		return best, r.faultAt(widest.line, err)
	}
	return best, r.faultAt(widest.line, model.Invalidf("no column is named %s: put a header above the rows, or rename the column",
		strings.Join(missing(required, widest.names), " or ")))
}

// missing gives the first column that a header lacks.
func missing(required []Names, header []string) Names {
	for _, names := range required {
		if names.In(header) < 0 {
			return names
		}
	}
	return nil
}

func (r *Reader) candidates() (found []candidate) {
	tried := separators
	if r.options.Separator != 0 {
		tried = []rune{r.options.Separator}
	}
	base := r.source.declarationEnd
	linesAbove := bytes.Count(r.source.head[:base], newline)
	for _, separator := range tried {
		records := newRecords(bytes.NewReader(r.source.head[base:]), separator)
		for range headerRows {
			start := base + int(records.InputOffset())
			cells, err := records.Read()
			end := base + int(records.InputOffset())
			if errors.Is(err, io.EOF) || end == headBytes { // the head's last row may be cut
				break
			}
			if err == nil {
				line, _ := records.FieldPos(0)
				found = append(found, candidate{namesOf(cells), separator, linesAbove + line, start, end})
			}
		}
	}
	return found
}

func namesOf(cells []string) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i], _ = unguard(strings.TrimSpace(cell))
	}
	return names
}

func (r *Reader) checkHeader(header candidate) error {
	if err := checkEncoding(header.names...); err != nil {
		return r.faultAt(header.line, err)
	}
	seen := make(map[string]bool, len(header.names))
	for _, name := range header.names {
		if seen[name] && name != "" {
			return r.faultAt(header.line, model.Invalidf("two columns are named %s: rename one", excerpt(name)))
		}
		seen[name] = true
	}
	return nil
}

func (r *Reader) faultAt(line int, fault error) error {
	return model.Invalidf("line %d: %v", line+r.options.LineOffset, fault)
}
