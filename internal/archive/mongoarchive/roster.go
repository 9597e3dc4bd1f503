package mongoarchive

import (
	"encoding/hex"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/report"
)

// listedBytes is how much of a device code a roster has.
const listedBytes = 256

// roster lists a bucket's devices as one text, with a line for each code and
// each id. It is searched in the index, without reading the bucket. An array
// would need an index entry for each line, which in a large fleet costs the
// server ten times as much as the reports do.
type roster struct {
	text  []byte
	codes map[string]bool
	ids   map[uuid.UUID]bool
}

func (r *roster) of(reports []report.Raw) string {
	if r.codes == nil {
		r.codes, r.ids = map[string]bool{}, map[uuid.UUID]bool{}
	}
	clear(r.codes)
	clear(r.ids)
	r.text = append(r.text[:0], '\n')
	for i := range reports {
		if code := reports[i].Code; !r.codes[code] {
			r.text, r.codes[code] = appendCodeLine(r.text, code), true
		}
		if id := reports[i].Device; !r.ids[id] {
			r.text, r.ids[id] = appendIDLine(r.text, id), true
		}
	}
	return string(r.text)
}

func appendCodeLine(text []byte, code string) []byte {
	return append(append(text, strings.ToValidUTF8(code[:min(len(code), listedBytes)], "?")...), '\n')
}

// appendIDLine writes the id's last group of digits.
func appendIDLine(text []byte, id uuid.UUID) []byte {
	return append(hex.AppendEncode(text, id[10:]), '\n')
}

// rosterLines gives the texts of which the roster of a bucket with a match has at least one.
func rosterLines(filter archive.Filter) (lines [][]byte) {
	if filter.Code != "" {
		lines = append(lines, appendCodeLine([]byte("\n"), filter.Code))
	}
	for _, id := range filter.Devices {
		lines = append(lines, appendIDLine([]byte("\n"), id))
	}
	return lines
}
