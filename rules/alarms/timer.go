package alarms

import (
	"math"

	"github.com/millrace/millrace/internal/model"
)

const (
	never = math.MaxInt64
	noKey = -1
)

// timer runs a rule when time has passed with no news: that of a DURATION, or of a NO_DATA predicate.
type timer struct {
	rule  *rule
	track int
	limit amount
	// silentKey is the slot whose silence it times, or noKey.
	silentKey int
}

// due gives the time, on the timers' clock, at which the limit is exceeded.
func (t *timer) due(f *facts) int64 {
	progress := &f.tracks[t.track]
	if !progress.running {
		return never
	}
	if limit := t.limit(); limit != never {
		return progress.since + max(0, limit-progress.held) + 1
	}
	return never
}

// endSilences restarts the timers of the fresh keys, and starts any other of a key that has a value.
func (set *ruleSet) endSilences() {
	f := &set.facts
	for i := range set.timers {
		t := &set.timers[i]
		if t.silentKey == noKey {
			continue
		}
		silence := &f.tracks[t.track]
		if f.fresh[t.silentKey] || !silence.running && !silence.reached && f.known[t.silentKey].Value.Kind() != model.KindNone {
			*silence = track{id: silence.id, running: true, since: f.now.watch}
		}
	}
}

// ring begins the moment at which the first timer ran out, if one has by now.
func (set *ruleSet) ring(now moment) bool {
	f, first, at := &set.facts, (*timer)(nil), moment{watch: never}
	for i := range set.timers {
		t := &set.timers[i]
		due := t.due(f)
		if due > now.watch {
			continue
		}
		ranOut := moment{time: now.time - (now.watch - due), watch: due}
		// A device that falls silent outside the schedule must be noticed when that opens.
		if t.silentKey != noKey && !t.rule.inForce(ranOut.time) {
			if ranOut = now; !t.rule.inForce(now.time) {
				continue
			}
		}
		if ranOut.watch < at.watch {
			first, at = t, ranOut
		}
	}
	if first == nil {
		return false
	}
	f.begin(at)
	progress := &f.tracks[first.track]
	f.ringing, progress.running, progress.reached = first.rule, false, true
	return true
}

// nextDue gives the first time after now at which a timer runs out, or never, and tells whether any is running.
func (set *ruleSet) nextDue(now int64) (next int64, running bool) {
	next = never
	for i := range set.timers {
		t := &set.timers[i]
		running = running || set.facts.tracks[t.track].running
		if due := t.due(&set.facts); due > now {
			next = min(next, due)
		}
	}
	return next, running
}
