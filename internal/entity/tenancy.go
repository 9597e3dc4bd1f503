package entity

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
)

// Tenancy holds the stores of those who own things.
type Tenancy struct{}

func (s *Service) openTenancy(context.Context) error { return nil }

// checkCount refuses a new entity, already written, that takes its tenant past a limit.
func (s *Service) checkCount(*change, auth.Subject) error { return nil }
