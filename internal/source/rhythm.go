package source

import "time"

const (
	// dense is how many messages a round must have for the next to be put off. So a lone message never waits.
	dense = 4
	// A shorter pause than minBeat is beyond the timers.
	minBeat, maxBeat = time.Millisecond, 10 * time.Millisecond
	// beatPerMessage keeps pauses from holding a broker below 50,000 messages a second.
	beatPerMessage = 20 * time.Microsecond
)

// rhythm spaces the rounds of dense traffic, since an fsync costs as much CPU as thirty reports.
//
// A broker sends no more than its in-flight limit in a round, and does not say
// what that is. So the beat is only as long as the widest round so far can fill.
type rhythm struct {
	widest int
	last   time.Time
}

// pause tells how long to wait after a round of so many messages.
func (r *rhythm) pause(messages int, now time.Time) (pause time.Duration) {
	r.widest = max(r.widest, messages)
	if beat := min(time.Duration(r.widest)*beatPerMessage, maxBeat); messages >= dense && beat >= minBeat {
		pause = max(beat-now.Sub(r.last), 0)
	}
	r.last = now.Add(pause)
	return pause
}
