package alarms

import (
	"container/heap"
	"context"
	"time"

	"github.com/millrace/millrace/internal/report"
)

const (
	// saveClockEvery is how much a restart may set a running timer back.
	saveClockEvery = int64(5 * time.Second)
	// recheckEvery is how soon a running timer notices that its rule, its schedule or an inherited limit has changed.
	recheckEvery = int64(time.Minute)
	// maxWakes bounds how long timers keep a lane's reports waiting.
	maxWakes = 1000
)

// clock is what timers go by. It follows the lane's progress, and stands still while reports could pass unseen.
type clock struct {
	// watch is the time that has been watched in all, when the lane had got to the Unix time through.
	watch, through int64
}

// advance moves on to a Unix time. What lies before since does not count.
func (c *clock) advance(since, to int64) {
	c.watch, c.through = c.watch+max(0, to-max(c.through, since)), max(c.through, to)
}

// Watch says from when on the engine is given every report. The zero time says that it is not.
func (e *Engine) Watch(since time.Time) {
	if e.watchingSince = never; !since.IsZero() {
		e.watchingSince = since.UnixNano()
	}
	e.Missed()
}

// NextTick gives the lane's progress at which Tick has work, if there is any.
func (e *Engine) NextTick() (time.Time, bool) {
	switch m := e.memory; {
	case e.watchingSince == never || m != nil && len(m.waiting) == 0:
		return time.Time{}, false
	case m == nil: // it may hold timers
		return time.Time{}, true
	default:
		wait := min(m.waiting[0].wakeAt, m.savedWatch+saveClockEvery) - m.clock.watch
		return time.Unix(0, max(m.clock.through, e.watchingSince)+wait), true
	}
}

// Tick runs the timers that have run out, now that the engine has had every report
// that arrived before through. It gives a stand-in for each device whose alarms changed.
func (e *Engine) Tick(ctx context.Context, through time.Time) (standIns []*report.Report, err error) {
	if err := e.load(ctx); err != nil {
		return nil, err
	}
	m := e.memory
	if !through.IsZero() {
		m.clock.advance(e.watchingSince, through.UnixNano())
	}
	for wakes := 0; wakes < maxWakes && len(m.waiting) > 0 && m.waiting[0].wakeAt <= m.clock.watch; wakes++ {
		r, rules, err := e.standIn(ctx, heap.Pop(&m.waiting).(*deviceMemory).id, m.clock.through)
		if err != nil {
			return nil, err
		}
		if rules == nil {
			continue
		}
		device := e.turnTo(ctx, r, rules)
		if err := e.ring(ctx, r, device); err != nil {
			return nil, err
		}
		e.setTimer(device)
		standIns = collect(standIns, r, device)
	}
	return standIns, nil
}

// ring acts on each timer of the device that has run out, in order. The facts must be the device's.
func (e *Engine) ring(ctx context.Context, r *report.Report, device *deviceMemory) error {
	rules, now := device.rules, moment{time: e.memory.clock.through, watch: e.memory.clock.watch}
	for len(rules.timers) > 0 && rules.ring(now) {
		e.memory.touch(device)
		last := report.TraceID{Arrived: device.last.arrived, Lane: uint16(e.lane)}
		if err := e.apply(ctx, occasion{r, last, rules.facts.now.time}, rules); err != nil {
			return err
		}
	}
	return nil
}

// setTimer has Tick come back to a device that has a timer running. The facts must be the device's.
func (e *Engine) setTimer(device *deviceMemory) {
	now := e.memory.clock.watch
	if due, running := device.rules.nextDue(now); running {
		e.memory.waiting.wakeBy(device, min(due, now+recheckEvery))
	}
}

// wakeQueue is a heap of the devices that Tick must look at.
type wakeQueue []*deviceMemory

// wakeBy never puts a device back, since it is cheaper to wake one in vain than to move it for each report.
func (q *wakeQueue) wakeBy(device *deviceMemory, at int64) {
	switch {
	case !device.waits:
		device.wakeAt = at
		heap.Push(q, device)
	case at < device.wakeAt:
		device.wakeAt = at
		heap.Fix(q, device.place)
	}
}

func (q *wakeQueue) Len() int           { return len(*q) }
func (q *wakeQueue) Less(i, j int) bool { return (*q)[i].wakeAt < (*q)[j].wakeAt }

func (q *wakeQueue) Swap(i, j int) {
	all := *q
	all[i], all[j] = all[j], all[i]
	all[i].place, all[j].place = i, j
}

func (q *wakeQueue) Push(added any) {
	device := added.(*deviceMemory)
	device.waits, device.place, *q = true, len(*q), append(*q, device)
}

func (q *wakeQueue) Pop() any {
	last := len(*q) - 1
	device := (*q)[last]
	(*q)[last] = nil
	device.waits, *q = false, (*q)[:last]
	return device
}
