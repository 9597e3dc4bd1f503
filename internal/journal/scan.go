package journal

import (
	"iter"

	"github.com/millrace/millrace/internal/report"
)

const scanBytes = 1 << 20

// Scan yields a lane's reports at from <= p < to. An error ends it.
func Scan(j Journal, lane int, from, to int64) iter.Seq2[report.Raw, error] {
	return func(yield func(report.Raw, error) bool) {
		var raws []report.Raw
		for position := from; position < to; position += int64(len(raws)) {
			var err error
			if raws, err = j.Read(raws[:0], lane, position, to, scanBytes); err != nil {
				yield(report.Raw{}, err)
				return
			}
			if len(raws) == 0 {
				return
			}
			for i := range raws {
				if !yield(raws[i], nil) {
					return
				}
			}
		}
	}
}
