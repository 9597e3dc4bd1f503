// Package ratelimit enforces rates in ThingsBoard's syntax: "100:1,2000:60" is
// at most 100 in a second and 2,000 in a minute.
package ratelimit

import (
	"fmt"
	"strconv"
	"strings"
)

const maxBands = 8

// Rate is a set of limits that must all hold. The zero Rate is no limit.
type Rate struct{ bands []band }

// band is a bucket that holds count and takes seconds to fill.
type band struct{ count, seconds int }

// Parse reads count:seconds pairs, separated by commas. "" and "0" are no limit.
func Parse(text string) (Rate, error) {
	if text = strings.TrimSpace(text); text == "" || text == "0" {
		return Rate{}, nil
	}
	var r Rate
	for pair := range strings.SplitSeq(text, ",") {
		count, seconds, _ := strings.Cut(pair, ":")
		b := band{positive(count), positive(seconds)}
		if b.count == 0 || b.seconds == 0 || len(r.bands) == maxBands {
			return Rate{}, fmt.Errorf(`%.60q is not a rate like "100:1,2000:60": up to %d pairs of count:seconds, each a whole number from 1 to 2147483647`, text, maxBands)
		}
		r.bands = append(r.bands, b)
	}
	return r, nil
}

// positive gives 0 for any other text.
func positive(text string) int {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0
	}
	return int(number)
}

// IsSet tells whether r limits anything.
func (r Rate) IsSet() bool { return len(r.bands) > 0 }

// String gives the text that Parse reads.
func (r Rate) String() string {
	pairs := make([]string, len(r.bands))
	for i, b := range r.bands {
		pairs[i] = fmt.Sprintf("%d:%d", b.count, b.seconds)
	}
	return strings.Join(pairs, ",")
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}
