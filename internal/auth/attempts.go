package auth

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/millrace/millrace/internal/model"
)

const (
	maxFailures = 5
	lockTime    = 30 * time.Second
)

// origin includes the address so that a stranger's guesses cannot lock a user out.
type origin struct{ email, address string }

type failures struct {
	count int
	last  time.Time
}

// attempts checks passwords one at a time, so that guessing takes at most one
// core from the pipeline. That also bounds how many origins fail within lockTime.
type attempts struct {
	turn   chan struct{}
	failed map[origin]failures
}

func newAttempts() *attempts {
	return &attempts{turn: make(chan struct{}, 1), failed: map[origin]failures{}}
}

// try runs check, unless from has failed too often of late.
func (a *attempts) try(ctx context.Context, from origin, check func() bool) error {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	now := time.Now()
	maps.DeleteFunc(a.failed, func(_ origin, f failures) bool { return now.Sub(f.last) >= lockTime })
	switch {
	case a.failed[from].count >= maxFailures:
		return &model.CallerError{Kind: ErrTooManyAttempts, Message: fmt.Sprintf("Too many failed logins: try again in %s", lockTime)}
	case !check():
		a.failed[from] = failures{a.failed[from].count + 1, now}
		return errBadLogin
	}
	delete(a.failed, from)
	return nil
}
