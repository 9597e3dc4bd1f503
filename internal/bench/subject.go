package bench

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/client"
)

const (
	// Nothing is timed until leadIn after every device has made its first report.
	leadIn = time.Second
	// callPause spreads the calls out, so that they meet the stores' flushes and compactions.
	callPause = 5 * time.Millisecond
	// keptPace is the share of its rate below which ingest has given way to what was timed.
	keptPace = 0.95
)

// Subject is a running Millrace. Each of its methods is a part that
// gives figures with their targets, and fails on a wrong answer.
type Subject struct {
	API      *client.Client
	MQTT     string
	Progress io.Writer
}

func (s Subject) server() *millrace { return &millrace{api: s.API} }

func (s Subject) say(format string, args ...any) { fmt.Fprintf(s.Progress, format+"\n", args...) }

// duringIngest runs work while the fleet reports at options.Rate, and adds the rate that was kept to its figures.
func (s Subject) duringIngest(ctx context.Context, options Options, devices *fleet, work func(context.Context) (Figures, error)) (Figures, error) {
	options.MQTT, options.API, options.Duration = s.MQTT, s.API, math.MaxInt64
	traffic, err := connect(ctx, options, devices)
	if err != nil {
		return nil, err
	}
	defer traffic.disconnect()
	var figures Figures
	both, running := errgroup.WithContext(ctx)
	both.Go(func() error { return traffic.run(running, io.Discard) })
	both.Go(func() (err error) {
		defer traffic.over.Store(true)
		if err = pause(running, traffic.due(int64(options.Devices))+leadIn); err == nil {
			figures, err = work(running)
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	if err := awaitStored(ctx, s.server(), 0, s.Progress); err != nil {
		return nil, err
	}
	rate := float64(traffic.acknowledged.Load()) / time.Since(traffic.start).Seconds()
	return append(figures, Figure{Name: "Ingest meanwhile, until stored", Value: rate, Unit: "reports/s", AtLeast: keptPace * float64(options.Rate)}), nil
}

// question is one REST call, which is a POST if it has a body, and the test of its answer.
type question struct {
	path  string
	body  object
	check func(answer []byte) error
}

// timing is a kind of question, whose target applies to a percentile.
type timing struct {
	name       string
	next       func() question
	percentile float64
	targetMs   float64
}

// ask times count calls of each kind after a first one. The kinds take turns, so
// that each meets all that the server does during the run, and not one moment of it.
func (s Subject) ask(ctx context.Context, count int, kinds ...timing) (figures Figures, _ error) {
	s.say("timing %d calls", len(kinds)*count)
	first, later := make([]time.Duration, len(kinds)), make([]histogram, len(kinds))
	for call := range count + 1 {
		for i, kind := range kinds {
			switch took, err := s.askOnce(ctx, kind.next()); {
			case err != nil:
				return nil, fmt.Errorf("%s: %w", kind.name, err)
			case call == 0:
				first[i] = took
			default:
				later[i].record(took)
			}
		}
	}
	for i, kind := range kinds {
		figures = append(figures, kind.figures(first[i], &later[i])...)
	}
	return figures, nil
}

func (kind timing) figures(first time.Duration, later *histogram) Figures {
	return Figures{
		{Name: kind.name + ", first call", Value: milliseconds(first), Unit: "ms"},
		{Name: kind.name + ", p50", Value: later.quantileMs(0.5), Unit: "ms"},
		{Name: fmt.Sprintf("%s, p%.0f", kind.name, kind.percentile), Value: later.quantileMs(kind.percentile / 100), Unit: "ms", AtMost: kind.targetMs},
	}
}

// askOnce times a call until the last byte of its answer.
func (s Subject) askOnce(ctx context.Context, q question) (took time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	var answer []byte
	start := time.Now()
	if q.body == nil {
		err = s.API.Get(ctx, q.path, &answer)
	} else {
		err = s.API.Post(ctx, q.path, q.body, &answer)
	}
	if took = time.Since(start); err != nil {
		return 0, err
	}
	if err := q.check(answer); err != nil {
		return 0, fmt.Errorf("wrong answer to %s: %w", q.path, err)
	}
	return took, pause(ctx, callPause)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
