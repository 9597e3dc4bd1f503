package auth

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
)

const (
	// recentFor is how long after the database last accepted a key or token it can stand in for the database.
	recentFor = time.Hour
	maxRecent = 1000
	// recentPatience is how long an operator who is remembered waits for a database that hangs.
	recentPatience = 2 * time.Second
)

// AuthenticateDespiteOutage is Authenticate for the calls that show an outage.
// While the database cannot be reached, it admits an operator whom it has accepted recently.
func (s *Service) AuthenticateDespiteOutage(ctx context.Context, header string) (Caller, error) {
	if _, remembered := s.recent.find(header); remembered {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, recentPatience)
		defer cancel()
	}
	caller, err := s.Authenticate(ctx, header)
	if errors.Is(err, db.ErrUnavailable) {
		if operator, remembered := s.recent.find(header); remembered {
			return operator, nil
		}
	}
	return caller, err
}

// recentOperators goes by the hash of an authorization header. The zero value is ready.
type recentOperators struct {
	mu       sync.Mutex
	byHeader map[string]recentOperator
}

type recentOperator struct {
	Caller
	until   time.Time
	revoked <-chan struct{}
}

func (r *recentOperators) find(header string) (Caller, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	operator := r.byHeader[hashKey(header)]
	select {
	case <-operator.revoked:
		return Caller{}, false
	default:
		return operator.Caller, time.Now().Before(operator.until)
	}
}

// note takes the database's verdict on a header.
func (r *recentOperators) note(header string, holder account, err error) {
	if err != nil && !errors.Is(err, ErrUnauthenticated) && !errors.Is(err, ErrTokenExpired) {
		return // there was none
	}
	key, now := hashKey(header), time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.byHeader, key); err != nil || !holder.Operator {
		return
	}
	if len(r.byHeader) >= maxRecent {
		delete(r.byHeader, r.nextToEnd())
	}
	if r.byHeader == nil {
		r.byHeader = map[string]recentOperator{}
	}
	until := now.Add(recentFor)
	if holder.Expires != 0 && holder.Expires < until.UnixMilli() {
		until = time.UnixMilli(holder.Expires)
	}
	r.byHeader[key] = recentOperator{holder.caller(), until, holder.revoked}
}

func (r *recentOperators) nextToEnd() (next string) {
	for key, operator := range r.byHeader {
		if next == "" || operator.until.Before(r.byHeader[next].until) {
			next = key
		}
	}
	return next
}

// revoking is for a transaction that may take rights from a user, who then no longer counts as recent.
func revoking(tx *db.Tx, user uuid.UUID) { tx.Announce(revocationTopic(user)) }

func revocationTopic(user uuid.UUID) string { return "rights of " + user.String() }
