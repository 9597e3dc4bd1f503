package ws

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const (
	maxFrameBytes = 1 << 20
	// maxLoginFrameBytes keeps strangers from having large frames parsed.
	maxLoginFrameBytes = 64 << 10
	// shutdownGrace is how long a client has to take its close frame when the server stops.
	shutdownGrace = time.Second
)

// closing is a cause for which the server ends a connection. The reason must fit in 123 bytes.
func closing(code websocket.StatusCode, reason string) error {
	return websocket.CloseError{Code: code, Reason: reason}
}

var (
	errShutdown = closing(websocket.StatusGoingAway, "The server is shutting down")
	errSilent   = closing(websocket.StatusPolicyViolation, "No answer to pings")
	errTooSlow  = closing(websocket.StatusPolicyViolation, "Too many updates are waiting: read faster or subscribe to less")
)

// link is the connection itself: frames in and out, pings, and the close frame.
type link struct {
	conn   *websocket.Conn
	timing timing
	frames chan []byte
	// ctx ends as soon as there is a cause to close, which end takes.
	ctx context.Context
	end context.CancelCauseFunc
	// wire outlasts ctx, so that the frame being written and the close frame still go out. cut drops the connection.
	wire context.Context
	cut  context.CancelFunc
	// silence runs during a read, and stall during a write.
	silence, stall *time.Timer
	workers        sync.WaitGroup
}

// accept has answered the request if it fails.
func accept(w http.ResponseWriter, r *http.Request, timing timing) (_ *link, err error) {
	l := &link{timing: timing, frames: make(chan []byte)}
	l.conn, err = websocket.Accept(w, r, &websocket.AcceptOptions{
		// Any origin may connect: no cookie is read, so a page gains nothing without a token.
		InsecureSkipVerify: true,
		OnPongReceived:     func(context.Context, []byte) { l.silence.Reset(timing.patience) },
	})
	if err != nil {
		return nil, err
	}
	l.wire, l.cut = context.WithCancel(context.WithoutCancel(r.Context()))
	l.ctx, l.end = context.WithCancelCause(l.wire)
	l.silence = time.AfterFunc(timing.patience, func() { l.end(errSilent) })
	l.stall = time.AfterFunc(timing.patience, l.cut)
	l.stall.Stop()
	l.workers.Go(func() { l.follow(r.Context()) })
	return l, nil
}

// follow ends the link when the request's context does.
func (l *link) follow(request context.Context) {
	select {
	case <-l.wire.Done():
		return
	case <-request.Done():
		l.end(errShutdown)
	}
	select {
	case <-l.wire.Done():
	case <-time.After(shutdownGrace):
		l.cut()
	}
}

// listen starts to fill l.frames, and to ping the client.
func (l *link) listen(firstFrameBytes int64) {
	l.conn.SetReadLimit(firstFrameBytes)
	l.workers.Go(l.read)
	l.workers.Go(l.ping)
}

// read goes on after the link has ended, to take the client's close frame.
func (l *link) read() {
	defer l.end(nil)
	for {
		l.silence.Reset(l.timing.patience)
		_, text, err := l.conn.Read(l.wire)
		l.silence.Stop()
		if err != nil {
			return
		}
		select {
		case l.frames <- text:
			l.conn.SetReadLimit(maxFrameBytes)
		case <-l.ctx.Done():
		}
	}
}

func (l *link) ping() {
	pings := time.NewTicker(l.timing.pingEvery)
	defer pings.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-pings.C:
			// Only the silence timer judges: a ping also fails behind a long write.
			_ = l.conn.Ping(l.wire)
		}
	}
}

// write sends nothing once the link has ended, so that what was sent has no gap.
func (l *link) write(text []byte) {
	if l.ctx.Err() != nil {
		return
	}
	l.stall.Reset(l.timing.patience)
	defer l.stall.Stop()
	if l.conn.Write(l.wire, websocket.MessageText, text) != nil {
		l.end(nil)
	}
}

// close tells the client why, if it is still there, and waits for the link's goroutines.
func (l *link) close() {
	l.end(nil)
	if cause, ok := errors.AsType[websocket.CloseError](context.Cause(l.ctx)); ok {
		_ = l.conn.Close(cause.Code, cause.Reason)
	}
	_ = l.conn.CloseNow()
	l.cut()
	l.workers.Wait()
	l.silence.Stop()
}
