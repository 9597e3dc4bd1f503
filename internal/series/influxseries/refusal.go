package influxseries

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// The reasons are our own words, as the server's may quote another tenant's line.
const (
	malformed    = "InfluxDB cannot parse the line"
	typeConflict = "field type conflict: InfluxDB has a field of this measurement with another type"
	tooOld       = "older than the retention period of the InfluxDB bucket"
	seriesLimit  = "InfluxDB has reached max-series-per-database"
	tagLimit     = "InfluxDB has reached max-values-per-tag"
	badName      = "InfluxDB does not take a character in a name or tag"
	tooLarge     = "too large for InfluxDB"
)

// reasons has the only complaints that are for good. A status alone does not prove that the data is at fault.
var reasons = []struct{ phrase, reason string }{
	{"unable to parse", malformed},
	{"field type conflict", typeConflict},
	{"beyond retention policy", tooOld},
	{"outside retention policy", tooOld},
	{"max-series-per-database", seriesLimit},
	{"max-values-per-tag", tagLimit},
	{"key contains invalid unicode", badName},
	{"is too long,", tooLarge},
}

var (
	droppedCount   = regexp.MustCompile(`.* dropped=(\d+)`)
	conflictDetail = regexp.MustCompile(`field type conflict: input field .* already exists as type \w+`)
)

// refusal is the answer to a request with a line that the server will never take.
type refusal struct {
	reason string
	// detail is a better reason for the lines of the culprit's shape.
	detail string
	// dropped counts the lines left out, or fewer.
	dropped int
}

// asRefusal gives either a refusal or err.
func asRefusal(err error) (*refusal, error) {
	answer, ok := errors.AsType[*answerError](err)
	switch {
	case ok && answer.status == http.StatusRequestEntityTooLarge:
		return &refusal{reason: tooLarge}, nil
	case !ok || (answer.status != http.StatusBadRequest && answer.status != http.StatusUnprocessableEntity):
		return nil, err
	}
	for _, known := range reasons {
		if strings.Contains(answer.message, known.phrase) {
			refused := &refusal{reason: known.reason, detail: conflictDetail.FindString(answer.message)}
			if count := droppedCount.FindStringSubmatch(answer.message); count != nil && known.reason != malformed {
				refused.dropped, _ = strconv.Atoi(count[1])
			}
			return refused, nil
		}
	}
	return nil, err
}

// sieve finds the refused lines of an encoder by halving. A line counts as stored
// only when a request with it has succeeded: a refusal can hide another shard's failure.
type sieve struct {
	*Store
	*encoder
}

// group puts lines side by side that are likely to share their fate, so that whole halves pass or fail.
func (s sieve) group(lines []line, reason string) {
	switch reason {
	case tooOld:
		slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.time, b.time) })
	case typeConflict:
		slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.shape, b.shape) })
	case seriesLimit, tagLimit, badName:
		slices.SortStableFunc(lines, func(a, b line) int {
			// The history comes first, to get what room is left.
			return cmp.Or(cmp.Compare(min(a.shape, 1), min(b.shape, 1)),
				cmp.Compare(s.suspects.rank(s.seriesOf(a)), s.suspects.rank(s.seriesOf(b))), bytes.Compare(s.seriesOf(a), s.seriesOf(b)))
		})
	}
}

func (s sieve) seriesOf(l line) []byte { return s.body[l.start:l.fields] }

// isolate takes lines that were refused together.
func (s sieve) isolate(ctx context.Context, lines []line, refused *refusal) error {
	if len(lines) == 1 {
		s.condemn(lines, refused)
		return nil
	}
	s.group(lines, refused.reason)
	if refused.dropped >= len(lines) {
		// Near its series limit the server drops all new series, though some would fit. So one line is tried alone.
		alone, err := s.send(ctx, lines[:1])
		if err != nil {
			return err
		}
		if alone != nil && alone.reason == refused.reason {
			s.condemn(lines, alone)
			return nil
		}
	}
	for half := range slices.Chunk(lines, (len(lines)+1)/2) {
		refused, err := s.send(ctx, half)
		if refused != nil {
			err = s.isolate(ctx, half, refused)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s sieve) send(ctx context.Context, lines []line) (*refusal, error) {
	var body strings.Builder
	for _, l := range lines {
		body.Write(s.body[l.start:l.end])
	}
	return asRefusal(s.server.write(ctx, body.String()))
}

// condemn takes the refusal of the first line.
func (s sieve) condemn(lines []line, refused *refusal) {
	for i, l := range lines {
		if refused.detail != "" && (i == 0 || (l.shape != 0 && l.shape == lines[0].shape)) {
			s.refuse(l.row, refused.detail)
		}
		s.refuse(l.row, refused.reason)
		s.suspects.add(s.seriesOf(l))
	}
}

const maxSuspects = 100_000

// suspects remembers the series that were refused, as only that tells which ones a full server lacks.
type suspects struct {
	mu     sync.Mutex
	hashes map[uint64]int
}

func (s *suspects) add(series []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hashes == nil || len(s.hashes) >= maxSuspects {
		s.hashes = map[uint64]int{}
	}
	s.hashes[xxhash.Sum64(series)] = 1
}

// rank is 1 for a suspect, else 0.
func (s *suspects) rank(series []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hashes[xxhash.Sum64(series)]
}
