package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	progressEvery = time.Second
	// atOnce bounds the connections or REST calls that are under way together.
	atOnce = 16
)

// load is the publishers of a run and what they count together.
//
// Reports are numbered across the run: number n is for device n mod Devices,
// on connection n mod connections, and in a paced run is due at n/Rate.
type load struct {
	Options
	fleet      *fleet
	publishers []*publisher
	start      time.Time
	// over ends the run ahead of its Duration.
	over atomic.Bool

	acknowledged, alarmsRaised atomic.Int64
	ackLatency, alarmLatency   histogram
}

func connect(ctx context.Context, options Options, devices *fleet) (*load, error) {
	l := &load{Options: options, fleet: devices, publishers: make([]*publisher, options.connections())}
	run := rand.Text()[:6] // so that client ids take over nobody's connection
	err := forEach(ctx, len(l.publishers), func(ctx context.Context, i int) error {
		sender, filters := l.senderOf(i)
		session, err := dial(ctx, l.MQTT, login{clientID: fmt.Sprintf("bench%s%d", run, i), token: sender.token, filters: filters})
		if err != nil {
			return fmt.Errorf("connect %s to MQTT at %s: %w", sender.name, l.MQTT, err)
		}
		l.publishers[i] = newPublisher(l, session, i)
		return nil
	})
	if err != nil {
		l.disconnect()
		return nil, err
	}
	return l, nil
}

// senderOf tells who makes a connection, and where that connection hears the alarms' commands, if it does.
func (l *load) senderOf(connection int) (sender *device, filters []string) {
	d := l.fleet.devices[connection]
	switch {
	case l.Gateway && d.probe:
		return l.fleet.gateway, []string{"v1/gateway/rpc"}
	case l.Gateway:
		return l.fleet.gateway, nil
	case d.probe:
		return d, []string{callFilter}
	default:
		return d, nil
	}
}

func (l *load) disconnect() {
	for _, p := range l.publishers {
		if p != nil {
			p.session.disconnect()
		}
	}
}

// run returns once every report is sent and acknowledged.
func (l *load) run(ctx context.Context, progress io.Writer) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	defer context.AfterFunc(ctx, l.disconnect)()

	l.start = time.Now()
	l.fleet.since = l.start
	var publishers sync.WaitGroup
	for _, p := range l.publishers {
		publishers.Go(func() {
			if err := p.run(ctx); err != nil {
				abort(fmt.Errorf("publish to %s: %w", l.MQTT, err))
			}
		})
	}
	done := make(chan struct{})
	go func() { publishers.Wait(); close(done) }()

	ticker, stall := time.NewTicker(progressEvery), newStallWatch()
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return context.Cause(ctx)
		case <-ticker.C:
			count, elapsed := l.acknowledged.Load(), time.Since(l.start).Seconds()
			fmt.Fprintf(progress, "%4.0f s  %d acknowledged, %.0f a second\n", elapsed, count, float64(count)/elapsed)
			if stall.stalled(count) {
				abort(fmt.Errorf("%s has acknowledged nothing for %v", l.MQTT, stallLimit))
			}
		}
	}
}

// due tells when a report of a paced run is to be sent, since the start.
func (l *load) due(number int64) time.Duration {
	seconds, rest := number/int64(l.Rate), number%int64(l.Rate)
	return time.Duration(seconds)*time.Second + time.Duration(rest)*time.Second/time.Duration(l.Rate)
}

// includes tells whether a report is still part of the run at the given time since the start.
func (l *load) includes(number int64, now time.Duration) bool {
	return number < l.Reports || now < l.Duration && !l.over.Load()
}

// forEach calls work for 0 to count-1, a few at a time, until one fails.
func forEach(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < count && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return work(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
