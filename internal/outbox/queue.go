package outbox

import (
	"bytes"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"
)

// queue holds one target's commands, in a line for each device, so that choosing
// the next costs the same however many a flapping device has piled up.
type queue struct {
	lines  map[uuid.UUID]*line
	pushed uint64
}

// line is one device's commands for one target, oldest first.
type line struct {
	waiting []entry
	limiter *rate.Limiter
	// passed is the trace that took the limiter's last token. The commands of one report share a token.
	passed string
}

type entry struct {
	*Command
	order uint64
}

func newQueue() *queue { return &queue{lines: map[uuid.UUID]*line{}} }

func (q *queue) idle() bool { return len(q.lines) == 0 }

func (q *queue) push(command *Command) {
	l := q.lines[command.DeviceID]
	if l == nil {
		l = &line{limiter: rate.NewLimiter(rate.Inf, 1)}
		q.lines[command.DeviceID] = l
	}
	q.pushed++
	l.waiting = append(l.waiting, entry{command, q.pushed})
}

// choice is what a queue offers at one moment.
type choice struct {
	oldest *Command      // of all, or nil
	ready  *Command      // the oldest that its pace lets go, or nil
	wait   time.Duration // without a ready command: until that may change
}

// choose also forgets lines that are empty and whose pace has run out.
func (q *queue) choose(now time.Time) choice {
	var oldest, ready entry
	wait := pollEvery
	for device, l := range q.lines {
		paced := l.pacedFor(now)
		if len(l.waiting) == 0 && paced == 0 {
			delete(q.lines, device)
			continue
		}
		if paced > 0 {
			wait = min(wait, paced)
		}
		if len(l.waiting) == 0 {
			continue
		}
		head := l.waiting[0]
		oldest = older(oldest, head)
		if paced == 0 || head.TraceID == l.passed {
			ready = older(ready, head)
		}
	}
	return choice{oldest.Command, ready.Command, wait}
}

func older(a, b entry) entry {
	if a.Command == nil || b.order < a.order {
		return b
	}
	return a
}

// pop removes a command that choose offered.
func (q *queue) pop(command *Command) {
	l := q.lines[command.DeviceID]
	l.waiting[0] = entry{}
	l.waiting = l.waiting[1:]
}

// charge counts a command that left at the given time against its device's pace.
func (q *queue) charge(command *Command, left time.Time) {
	l := q.lines[command.DeviceID]
	if l.passed == command.TraceID {
		return
	}
	if limit := rate.Every(command.Pace); limit != l.limiter.Limit() {
		l.limiter = rate.NewLimiter(limit, 1)
	}
	l.limiter.ReserveN(left, 1)
	l.passed = command.TraceID
}

// removeExpired takes out the commands whose lifetime is over, wherever they stand.
func (q *queue) removeExpired(now time.Time) (expired []*Command) {
	for _, l := range q.lines {
		l.waiting = slices.DeleteFunc(l.waiting, func(e entry) bool {
			over := !now.Before(e.expiry())
			if over {
				expired = append(expired, e.Command)
			}
			return over
		})
	}
	return expired
}

// pacedFor tells how long the device's next report must wait.
func (l *line) pacedFor(now time.Time) time.Duration {
	limit := l.limiter.Limit()
	if limit == rate.Inf {
		return 0
	}
	return time.Duration((1 - l.limiter.TokensAt(now)) / float64(limit) * float64(time.Second))
}

// repeats tells whether command says again what previous, which may be nil, said.
func repeats(command, previous *Command) bool {
	return previous != nil && command.DeviceID == previous.DeviceID && bytes.Equal(command.Body, previous.Body)
}
