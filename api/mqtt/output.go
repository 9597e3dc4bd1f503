package mqtt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// A connection is not read while it is over one of these two.
	maxUnacked     = 1024
	maxUnsentBytes = 64 << 10

	// The client has writeTimeout for each maxUnsentBytes of what it is sent.
	writeTimeout = 30 * time.Second
	// maxIdleBytes is the largest buffer that is kept between writes.
	maxIdleBytes = 4 * maxUnacked
)

// owner is the connection, as its output needs it.
type owner interface {
	stop(reason error)
	progressed()
}

// output is all that goes to one client. Nobody who adds to it waits for the
// socket: what the kernel does not take at once is left to a goroutine that
// lives until it is written.
type output struct {
	socket net.Conn
	acks   *acknowledger
	owner  owner
	// raw is nil unless the socket is plain TCP. writeRaw is made once, to save an allocation a write.
	raw      syscall.RawConn
	writeRaw func(fd uintptr) bool

	mu      sync.Mutex
	changed sync.Cond
	// held waits for commits, in the order of arrival.
	held []ack
	// gap is set once a commit has failed. An acknowledgement after it would be out of order.
	gap bool
	// ready waits for the socket.
	ready []byte
	// queued and written count bytes since the start.
	queued, written int64
	draining        bool
	// err is why nothing more is written.
	err error

	downlink downlink
}

func (o *output) open(socket net.Conn, acks *acknowledger, owner owner) {
	o.socket, o.acks, o.owner = socket, acks, owner
	o.changed.L = &o.mu
	if tcp, ok := socket.(*net.TCPConn); ok {
		o.raw, _ = tcp.SyscallConn() // without it, every write takes the slower way
		o.writeRaw = func(fd uintptr) bool {
			n := writeNow(fd, o.ready)
			o.written += int64(n)
			o.ready = o.ready[:copy(o.ready, o.ready[n:])]
			return true
		}
	}
}

// acknowledge sends a after its commit and after all earlier acknowledgements.
// It waits while the client is over a limit.
func (o *output) acknowledge(ctx context.Context, a ack) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch last := len(o.held) - 1; {
	case o.gap || o.err != nil:
		return nil
	case last >= 0 && (a.commit == nil || a.commit == o.held[last].commit):
		a.commit = o.held[last].commit
		o.held = append(o.held, a)
	case a.commit == nil:
		o.write(a.appendTo(o.ready))
	default:
		o.held = append(o.held, a)
		o.acks.watch(a.commit, o)
	}
	return o.waitUntil(ctx, func() bool { return len(o.held) <= maxUnacked && o.hasRoom() })
}

// release sends, in one write, the acknowledgements whose commits have ended.
func (o *output) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	ready, released := o.ready, 0
	for i, a := range o.held {
		if i == 0 || a.commit != o.held[i-1].commit {
			if !hasEnded(a.commit.Done()) {
				break
			}
			if err := a.commit.Err(); err != nil {
				o.gap, released = true, len(o.held)
				o.owner.stop(notTaken(err))
				break
			}
		}
		ready = a.appendTo(ready)
		released++
	}
	kept := copy(o.held, o.held[released:])
	clear(o.held[kept:])
	o.held = o.held[:kept]
	o.write(ready)
}

// reply sends an answer to the client's own packet, ahead of held
// acknowledgements. It waits while the client is not reading.
func (o *output) reply(ctx context.Context, packet []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.write(append(o.ready, packet...))
	return o.waitUntil(ctx, o.hasRoom)
}

// awaitRoom waits while the client is not reading.
func (o *output) awaitRoom(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waitUntil(ctx, o.hasRoom)
}

// shrink gives up the buffers that a burst has left behind.
func (o *output) shrink() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.held) == 0 {
		o.held = nil
	}
	if len(o.ready) == 0 {
		o.ready = nil
	}
}

// finish sends the held acknowledgements as their commits end, then last, and then nothing more.
func (o *output) finish(ctx context.Context, last []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.fail(net.ErrClosed)
	if err := o.waitUntil(ctx, func() bool { return len(o.held) == 0 }); err != nil {
		return err
	}
	o.write(append(o.ready, last...))
	return o.waitWritten(ctx)
}

// The methods below, but drain, are called with the lock held.

func (o *output) hasRoom() bool { return o.queued-o.written <= maxUnsentBytes }

func (o *output) waitWritten(ctx context.Context) error {
	queued := o.queued
	if err := o.waitUntil(ctx, func() bool { return o.written >= queued }); err != nil || o.written >= queued {
		return err
	}
	return o.err
}

// waitUntil also ends, with nil, when the socket has failed.
func (o *output) waitUntil(ctx context.Context, holds func() bool) error {
	if holds() {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.changed.Broadcast()
	})()
	for o.err == nil && !holds() {
		if err := ctx.Err(); err != nil {
			return err
		}
		o.changed.Wait()
	}
	return nil
}

// write takes o.ready with more appended, and starts it on its way.
func (o *output) write(ready []byte) {
	defer o.changed.Broadcast()
	if o.err != nil {
		return
	}
	o.queued += int64(len(ready) - len(o.ready))
	if o.ready = ready; o.draining || len(ready) == 0 {
		return
	}
	if o.raw != nil {
		_ = o.raw.Write(o.writeRaw) // drain meets the same error
	}
	if len(o.ready) > 0 {
		o.draining = true
		go o.drain()
	} else if cap(o.ready) > maxIdleBytes {
		o.ready = nil
	}
}

func (o *output) fail(err error) {
	if o.err == nil {
		o.err, o.ready, o.held, o.downlink.waiting = err, nil, nil, nil
		o.changed.Broadcast()
	}
}

func (o *output) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.ready) > 0 {
		data := o.ready
		o.ready = nil
		o.mu.Unlock()
		n, err := o.writeWithDeadline(data)
		o.mu.Lock()
		o.written += int64(n)
		o.changed.Broadcast()
		if err != nil {
			o.fail(err)
		}
		o.sendWaiting()
	}
	o.draining = false
}

// writeWithDeadline stops the connection only if the client is there and not
// reading. One that has gone may have left reports that are yet to be read.
func (o *output) writeWithDeadline(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, maxUnsentBytes) {
		if written > 0 {
			o.owner.progressed() // a client cannot be expected to ping in the middle of a download
		}
		_ = o.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
		var n int
		n, err = o.socket.Write(piece)
		if written += n; err != nil {
			break
		}
	}
	_ = o.socket.SetWriteDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		o.owner.stop(fmt.Errorf("the client does not read: %w", err))
	}
	return written, err
}
