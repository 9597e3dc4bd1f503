package source

import "time"

const (
	// dense is how many messages a round must have for the next to be put off. So a lone message never waits.
	dense = 4
	// Dense traffic is read once in usualBeat. A shorter beat than minBeat is beyond the timers.
	minBeat, usualBeat, maxBeat = time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond
	// Above floodRate messages a second, the beat grows from round to round, up to maxBeat.
	floodRate = 15_000
	// leastRate is the messages a second below which pauses never hold a broker.
	leastRate = 50_000
)

// rhythm spaces the rounds of dense traffic. However small a round is, its
// fsync and the lanes' passes over it cost as much CPU as some hundred reports.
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
	beat := min(max(timeFor(messages, floodRate), usualBeat), timeFor(r.widest, leastRate), maxBeat)
	if messages >= dense && beat >= minBeat {
		pause = max(beat-now.Sub(r.last), 0)
	}
	r.last = now.Add(pause)
	return pause
}

func timeFor(messages, perSecond int) time.Duration {
	return time.Duration(messages) * time.Second / time.Duration(perSecond)
}
