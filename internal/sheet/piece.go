package sheet

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
)

// Piece is some rows of a table under its header: a file of its own, in UTF-8.
// Opened with its Separator and LineOffset, it gives them as the whole file would.
type Piece struct {
	Text       []byte
	Separator  rune
	LineOffset int
}

// NextPiece gives about size bytes of rows, faulty ones included, or io.EOF. Use it in place of Next.
func (r *Reader) NextPiece(size int) (Piece, error) {
	piece := Piece{Text: slices.Clone(r.rawHeader), Separator: r.options.Separator, LineOffset: r.skipped + r.source.lines}
	for len(piece.Text)-len(r.rawHeader) < size {
		_, err := r.nextRecord()
		if _, broken := errors.AsType[*csv.ParseError](err); err != nil && !broken {
			if len(piece.Text) > len(r.rawHeader) && (errors.Is(err, io.EOF) || r.source.overrun) {
				break // the next call meets it again
			}
			return Piece{}, err
		}
		piece.Text = append(piece.Text, r.source.release(r.records.InputOffset())...)
	}
	return piece, nil
}
