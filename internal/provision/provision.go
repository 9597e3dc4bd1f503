// Package provision lets devices register themselves, and customers claim them.
package provision

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

// Sources are what the service works with.
type Sources struct {
	DB         db.DB
	Entities   *entity.Service
	Attributes *attribute.Service
}

// Service is safe for concurrent use.
type Service struct {
	sources  Sources
	policies policies
	retries  retries
	guesses  guesses
}

// Open makes the service. Call it before the first write to an entity.
func Open(ctx context.Context, sources Sources) (*Service, error) {
	s := &Service{sources: sources}
	if err := s.policies.load(sources.DB.Read(ctx)); err != nil {
		return nil, err
	}
	if err := s.retries.load(ctx, sources.DB); err != nil {
		return nil, err
	}
	sources.Entities.Observe(s.policies.follow)
	sources.Entities.Observe(s.followDevice)
	return s, nil
}

func (s *Service) followDevice(tx *db.Tx, change entity.Change) error {
	old, existed := change.Old.(entity.Device)
	switch {
	case !existed:
	case change.New == nil:
		tx.AfterCommit(func() { s.retries.forget(old.ID) })
	case old.CustomerID != change.Subject.CustomerID || old.TenantID != change.Subject.TenantID:
		return closeOffer(tx, old.ID)
	}
	return nil
}

// digest hashes texts so that no two lists of them run together.
func digest(texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q", texts))
	return hex.EncodeToString(sum[:])
}

// sameDigest takes a time that tells nothing of either.
func sameDigest(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
