// Package ws is ThingsBoard's WebSocket API. Each connection has one goroutine that
// owns its subscriptions, reads the stores and writes the frames; publishers only
// add to its queue.
package ws

import (
	"net/http"
	"time"

	"github.com/millrace/millrace/internal/platform"
)

// timing is a field of the Handler so that tests can shorten it.
type timing struct {
	// login is how long a client has to send its token.
	login time.Duration
	// patience is how long a client may be silent or refuse a frame.
	patience  time.Duration
	pingEvery time.Duration
	// checkEvery is how soon a lost permission takes effect.
	checkEvery time.Duration
	// rerunEvery is how often queries are repeated when nothing says that they should be.
	rerunEvery time.Duration
	// alarmPause is the least time between two rounds of alarm queries.
	alarmPause time.Duration
}

// Handler serves both of ThingsBoard's paths.
type Handler struct {
	*platform.Platform
	timing                  timing
	sessions, subscriptions census
}

// New makes a Handler. Limits count the connections of one Handler.
func New(services *platform.Platform) *Handler {
	return &Handler{Platform: services, timing: timing{
		login: 10 * time.Second, patience: 30 * time.Second, pingEvery: 10 * time.Second,
		checkEvery: 5 * time.Second, rerunEvery: time.Minute, alarmPause: 500 * time.Millisecond,
	}}
}

// ServeHTTP returns when the connection has closed, which the end of the request's context brings about.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	link, err := accept(w, r, h.timing)
	if err != nil {
		return
	}
	defer link.close()
	s := &session{Handler: h, link: link}
	link.end(s.serve(r.URL.Query().Get("token")))
}
