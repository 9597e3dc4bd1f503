package provision

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

const (
	freeGuesses = 5
	guessEvery  = time.Minute
)

// guesser includes the customer, so that one's guesses cannot lock another out.
type guesser struct{ customer, device uuid.UUID }

// guesses slows the search for a device's secret. The zero value is ready.
type guesses struct {
	mu       sync.Mutex
	limiters map[guesser]*rate.Limiter
	swept    time.Time
}

func (g *guesses) count(who guesser) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.swept) > guessEvery {
		maps.DeleteFunc(g.limiters, func(_ guesser, limiter *rate.Limiter) bool { return limiter.Tokens() >= freeGuesses })
		g.swept = time.Now()
	}
	if g.limiters == nil {
		g.limiters = map[guesser]*rate.Limiter{}
	}
	if g.limiters[who] == nil {
		g.limiters[who] = rate.NewLimiter(rate.Every(guessEvery), freeGuesses)
	}
	if !g.limiters[who].Allow() {
		return &model.CallerError{Kind: auth.ErrTooManyAttempts, Message: fmt.Sprintf("Too many tries to claim this device: try again in %.0f s", guessEvery.Seconds())}
	}
	return nil
}
