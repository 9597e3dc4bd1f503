package fieldbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"go.bug.st/serial"
)

// ErrUnavailable is wrapped by a Write that failed before its first byte.
var ErrUnavailable = errors.New("unavailable")

// Port is one serial port. It opens on first use, and again after any error.
type Port struct {
	config PortConfig
	mode   *serial.Mode
	// turn is a lock that can be waited for with a deadline. It guards line.
	turn chan struct{}
	line *line
}

// line is an open port.
type line struct {
	serial.Port
	// writer is the way out. Closing it ends a write that is blocked.
	writer io.WriteCloser
}

// Write sends one frame and returns once it has left the port. Frames never
// interleave. When ctx ends first, what remains of the frame is discarded.
func (p *Port) Write(ctx context.Context, frame []byte) error {
	written, err := p.write(ctx, frame)
	switch {
	case err == nil:
		return nil
	case written == 0:
		return fmt.Errorf("port %s is %w: %w", p.config.Name, ErrUnavailable, err)
	default:
		return fmt.Errorf("port %s took %d of %d bytes, then: %w", p.config.Name, written, len(frame), err)
	}
}

func (p *Port) write(ctx context.Context, frame []byte) (written int, err error) {
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return 0, fmt.Errorf("still busy with an earlier frame: %w", ctx.Err())
	}
	if err := p.open(ctx); err != nil {
		<-p.turn
		return 0, err
	}
	if written, err = p.line.write(ctx, frame); err != nil {
		go p.abandon(nil)
		return written, err
	}
	var drainErr error
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		drainErr = p.line.drain()
	}()
	select {
	case <-drained:
		err = drainErr
	case <-ctx.Done():
		err = fmt.Errorf("the frame did not leave in time: %w", ctx.Err())
	}
	if err != nil {
		go p.abandon(drained)
		return written, err
	}
	<-p.turn
	return written, nil
}

func (p *Port) open(ctx context.Context) (err error) {
	if p.line == nil {
		if p.line, err = openLine(p.config.Path, p.mode); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// abandon closes a line that failed and then gives up the turn. It runs apart
// from Write because the driver of a stuck port can take its time.
func (p *Port) abandon(draining <-chan struct{}) {
	// The line has already failed, and that is the error that was reported.
	_ = p.line.ResetOutputBuffer()
	if draining != nil {
		<-draining
	}
	_ = p.line.close()
	p.line = nil
	<-p.turn
}

func (p *Port) close() error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	default:
		return nil // abandon is closing it
	}
	if p.line == nil {
		return nil
	}
	defer func() { p.line = nil }()
	return p.line.close()
}

func (l *line) write(ctx context.Context, frame []byte) (int, error) {
	keep := context.AfterFunc(ctx, func() { _ = l.writer.Close() })
	written, err := l.writer.Write(frame)
	switch {
	case !keep():
		return written, fmt.Errorf("the write did not finish in time: %w", ctx.Err())
	case err == nil && written < len(frame):
		return written, io.ErrShortWrite
	default:
		return written, withoutPath(err)
	}
}

// drain keeps frames from piling up in the driver, where they would outlive their deadlines.
func (l *line) drain() error {
	for {
		if err := l.Drain(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func (l *line) close() error {
	_ = l.writer.Close() // a deadline may have closed it already
	return l.Close()
}

// withoutPath keeps the operator's paths out of errors, which tenants read.
func withoutPath(err error) error {
	var failed *fs.PathError
	if errors.As(err, &failed) {
		return fmt.Errorf("%s: %w", failed.Op, failed.Err)
	}
	return err
}
