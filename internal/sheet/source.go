package sheet

import (
	"bytes"
	"errors"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// headBytes is how much of a file is searched for its header, and for how it writes numbers and dates.
	headBytes = 2 << 20
	// maxRowBytes keeps a quote that is never closed from taking the whole file into memory.
	maxRowBytes = 4 << 20
)

var (
	newline = []byte{'\n'}
	// declaration is the first line by which Excel is told the separator.
	declaration = regexp.MustCompile(`^(?i)"?sep=([,;|\t])"?[,;\t ]*\r?\n`)
)

// source is a file as UTF-8. It holds on to the text of the row being read.
type source struct {
	head           []byte
	declared       rune
	declarationEnd int
	// rowsStart is the offset in head of the first row.
	rowsStart int
	rest      io.Reader

	// pending has been read but not released. It begins at offset released of the rows, after so many lines.
	pending  bytes.Buffer
	released int64
	lines    int
	overrun  bool
}

func openSource(input io.Reader) (*source, error) {
	s := &source{rest: transform.NewReader(input, unicode.BOMOverride(transform.Nop))}
	var err error
	if s.head, err = io.ReadAll(io.LimitReader(s.rest, headBytes)); err != nil {
		return nil, err
	}
	if endsLinesWithReturns(s.head) {
		returnsToNewlines(s.head)
		s.rest = returnReader{s.rest}
	}
	if match := declaration.FindSubmatch(s.head); match != nil {
		s.declared, s.declarationEnd = rune(match[1][0]), len(match[0])
	}
	return s, nil
}

func (s *source) startAt(offset int) {
	s.rowsStart, s.rest = offset, io.MultiReader(bytes.NewReader(s.head[offset:]), s.rest)
}

func (s *source) Read(into []byte) (int, error) {
	if s.overrun = s.pending.Len() > maxRowBytes; s.overrun {
		return 0, errors.New("the row is too long")
	}
	n, err := s.rest.Read(into)
	s.pending.Write(into[:n])
	return n, err
}

// release lets go of the text before an offset in the rows, and gives it. That is valid until the next Read.
func (s *source) release(offset int64) []byte {
	text := s.pending.Next(int(offset - s.released))
	s.released = offset
	s.lines += bytes.Count(text, newline)
	return text
}

// endsLinesWithReturns knows Excel's "CSV (Macintosh)", which encoding/csv does not.
func endsLinesWithReturns(head []byte) bool {
	end := bytes.IndexAny(head, "\r\n")
	return end >= 0 && head[end] == '\r' && !bytes.Contains(head, []byte("\r\n"))
}

type returnReader struct{ io.Reader }

func (r returnReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	returnsToNewlines(into[:n])
	return n, err
}

func returnsToNewlines(text []byte) {
	for i, letter := range text {
		if letter == '\r' {
			text[i] = '\n'
		}
	}
}
