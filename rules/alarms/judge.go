package alarms

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// facts are what the rules see of one device at one moment.
type facts struct {
	device    *model.Device
	profile   *model.Profile
	attribute func(slot int, owner uuid.UUID) model.Value
	// known has each key's last known reading, by slot.
	known  []model.Newest
	tracks []track

	now moment
	// The moment's news: the keys and the attributes that have come, by slot, or the rule whose timer has run out.
	fresh, touched []bool
	ringing        *rule
}

// moment is a time in Unix nanoseconds, and on the clock that timers go by.
type moment struct {
	time, watch int64
	// sampled marks the time of a reading, which is by the device's clock.
	sampled bool
}

// begin starts a moment that has no news yet.
func (f *facts) begin(now moment) {
	f.now, f.ringing = now, nil
	clear(f.fresh)
	clear(f.touched)
}

// track is how far a device has got towards a count or a length of time.
type track struct {
	id      uint64
	matches int64
	// held is the time that readings have covered. The last of them was dated sampled, and came at since on the timers' clock.
	held, sampled, since int64
	// A length of time is running until it is reached.
	running, reached bool
}

func (f *facts) reset(slot int) { f.tracks[slot] = track{id: f.tracks[slot].id} }

// streak makes a rule wait for a number of matches in a row or, if timed, for matches that last.
type streak struct {
	track int
	timed bool
	limit amount
}

// extend takes a match, and tells whether the streak is long enough.
func (s *streak) extend(f *facts) bool {
	t, limit := &f.tracks[s.track], s.limit()
	if !s.timed {
		t.matches++
		return t.matches >= limit
	}
	if !t.running && !t.reached {
		t.since = f.now.watch
	}
	if f.now.sampled && f.now.time > t.sampled {
		if t.sampled == 0 { // an attribute may have begun the streak, by another clock than the device's
			t.held += max(0, f.now.watch-t.since)
		} else {
			t.held += f.now.time - t.sampled
		}
		t.sampled, t.since = f.now.time, max(t.since, f.now.watch)
	}
	t.reached = t.reached || t.held > limit
	t.running = !t.reached
	return t.reached
}

// concerned tells whether the moment has news for any of the rules.
func (a *alarmRules) concerned(f *facts) bool {
	for _, create := range a.create {
		if create.concerned(f) {
			return true
		}
	}
	return a.clear != nil && a.clear.concerned(f)
}

// judge gives the highest create rule that holds, else the clear rule if it ends an active alarm, else nil.
func (a *alarmRules) judge(f *facts, active bool) (verdict *rule) {
	counts := len(a.streaks) > 0
	if counts && !active && f.tracks[a.wasActive].reached { // a person has cleared it
		a.resetStreaks(f)
	}
	for _, create := range a.create {
		if create.holds(f) {
			verdict, active = create, true
			break
		}
	}
	switch {
	case a.clear == nil:
	case verdict != nil || !active:
		a.clear.resetStreak(f)
	case a.clear.holds(f):
		verdict, active = a.clear, false
		a.resetStreaks(f)
	}
	if counts {
		f.tracks[a.wasActive].reached = active
	}
	return verdict
}

func (a *alarmRules) resetStreaks(f *facts) {
	for _, slot := range a.streaks {
		f.reset(slot)
	}
}

// breakStreaks is for fresh readings that were missed: nobody knows what came before them.
func (set *ruleSet) breakStreaks() {
	for _, a := range set.alarms {
		for _, r := range append(slices.Clip(a.create), a.clear) {
			if r != nil && r.concerned(&set.facts) {
				r.resetStreak(&set.facts)
			}
		}
	}
}

func (r *rule) concerned(f *facts) bool {
	return anyOf(r.keys, f.fresh) || anyOf(r.attributes, f.touched) || f.ringing == r
}

func anyOf(slots []int, marked []bool) bool {
	for _, slot := range slots {
		if marked[slot] {
			return true
		}
	}
	return false
}

// holds is false, and moves no streak, unless the moment has news for the rule.
func (r *rule) holds(f *facts) bool {
	if !r.concerned(f) {
		return false
	}
	if !r.matches(f.now.time) {
		r.resetStreak(f)
		return false
	}
	return r.streak == nil || r.streak.extend(f)
}

func (r *rule) matches(at int64) bool {
	for _, passes := range r.filters {
		if !passes() {
			return false
		}
	}
	return r.inForce(at)
}

func (r *rule) inForce(at int64) bool { return r.schedule == nil || r.schedule(at) }

func (r *rule) resetStreak(f *facts) {
	if r.streak != nil {
		f.reset(r.streak.track)
	}
}

// describe makes an alarm's details, with each placeholder filled in that has a value.
func (r *rule) describe() json.RawMessage {
	details := struct {
		Data        string          `json:"data,omitempty"`
		DashboardID json.RawMessage `json:"dashboardId,omitempty"`
	}{r.details, r.dashboard}
	var pairs []string
	for _, p := range r.placeholders {
		if value := p.value(); value.Kind() != model.KindNone {
			pairs = append(pairs, p.text, value.String())
		}
	}
	if len(pairs) > 0 {
		details.Data = strings.NewReplacer(pairs...).Replace(r.details)
	}
	encoded, _ := json.Marshal(details) // a string, and JSON that has been decoded once
	return encoded
}
