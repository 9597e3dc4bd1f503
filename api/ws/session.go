package ws

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/coder/websocket"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/ratelimit"
)

// restFactor keeps the alarm queries of a session to a tenth of its time, however long they take.
const restFactor = 9

// session is a connection's state. Only the goroutine that serves it touches it, apart from queue and alarmsChanged.
type session struct {
	*Handler
	link   *link
	token  string
	caller auth.Caller

	open  map[header]*subscription
	feeds int
	queue *queue
	// batch is the changes last taken from the queue.
	batch         []change
	updates       *ratelimit.Limiter
	checks        *time.Ticker
	alarmsChanged signal
}

// serve runs the session, and gives the cause to close it if the link has none yet.
func (s *session) serve(urlToken string) error {
	commands, err := s.logIn(urlToken)
	if err != nil {
		return err
	}
	limits := s.Entities.TenantLimits(s.caller.TenantID)
	leave, err := s.sessions.enter("sessions", sessionQuotas(limits).of(s.caller))
	if err != nil {
		return closing(websocket.StatusPolicyViolation, "Too many sessions: "+err.Error())
	}
	defer leave()

	s.open, s.alarmsChanged, s.updates = map[header]*subscription{}, newSignal(), limits.WsUpdatesPerSession.NewLimiter()
	s.queue = &queue{
		limit: cmp.Or(limits.WsMsgQueueLimitPerSession, defaultQueueLength), ready: newSignal(),
		overflow: func() { s.link.end(errTooSlow) },
	}
	s.checks = time.NewTicker(s.timing.checkEvery)
	defer s.checks.Stop()
	defer s.unsubscribeAll()
	s.executeAll(commands)
	s.loop()
	return nil
}

func (s *session) loop() {
	reruns := time.NewTicker(s.timing.rerunEvery)
	defer reruns.Stop()
	// While the session rests from alarm queries, changes gather in one signal.
	alarms, rested := s.alarmsChanged, (<-chan time.Time)(nil)
	for {
		select {
		case <-s.link.ctx.Done():
			return
		case text := <-s.link.frames:
			s.executeAll(decodeFrame(text).commands)
		case <-s.queue.ready:
			s.sendChanges()
		case <-s.checks.C:
			s.recheck()
		case <-reruns.C:
			s.rerun(func(*subscription) bool { return true })
		case <-alarms:
			began := time.Now()
			s.rerun(func(sub *subscription) bool { return sub.stopAlarms != nil })
			alarms, rested = nil, time.After(max(s.timing.alarmPause, restFactor*time.Since(began)))
		case <-rested:
			alarms, rested = s.alarmsChanged, nil
		}
	}
}

// mayGoOn is asked before each step of a long job, so that no job puts off a check of permissions.
func (s *session) mayGoOn() bool {
	select {
	case <-s.checks.C:
		s.recheck()
	default:
	}
	return s.link.ctx.Err() == nil
}

func (s *session) executeAll(commands []command) {
	for _, c := range commands {
		if !s.mayGoOn() {
			return
		}
		s.execute(c)
		s.sendChanges()
	}
}

func (s *session) rerun(due func(*subscription) bool) {
	for _, sub := range s.open {
		if sub.rerun != nil && due(sub) && s.mayGoOn() {
			s.attempt(sub, sub.rerun)
			s.sendChanges()
		}
	}
}

func (s *session) sendChanges() {
	s.batch = s.queue.take(s.batch)
	for i := range s.batch {
		if !s.mayGoOn() {
			return
		}
		s.sendChange(s.queue.release(&s.batch[i]))
	}
}

// sendChange leaves out what is over the tenant's rate, and says so once for each run of such changes.
func (s *session) sendChange(f *feed, update live.Update) {
	if f.stopped {
		return
	}
	news, err := s.admit(s.link.ctx, f, update)
	switch {
	case err != nil:
		s.fail(f.sub, err)
	case len(news) == 0:
	case s.updates.Allow(1):
		f.sub.throttled = false
		s.send(f.show(news))
	case !f.sub.throttled:
		f.sub.throttled = true
		s.send(f.sub.failure(codeTooManyUpdates, "Too many updates: those over the tenant's wsUpdatesPerSessionRateLimit are left out"))
	}
}

func (s *session) send(message any) {
	text, err := json.Marshal(message)
	if err != nil {
		s.link.end(closing(websocket.StatusInternalError, explain(fmt.Errorf("encode %T: %w", message, err)).message))
		return
	}
	s.link.write(text)
}
