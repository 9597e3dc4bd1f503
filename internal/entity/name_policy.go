package entity

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/auth"
)

const randomSuffixLength = 6

// NamePolicy says what a save does about a name that is taken. The zero one fails.
type NamePolicy struct {
	// Uniquify appends Separator and a random suffix, or the lowest free number if Incremental.
	Uniquify    bool
	Separator   string
	Incremental bool
}

// SaveUnder is Save with a policy on names.
func (s *Store[T]) SaveUnder(ctx context.Context, caller auth.Caller, entity T, policy NamePolicy) (saved T, err error) {
	err = s.service.write(ctx, caller, func(c *change) error {
		saved = entity
		return s.saveUnder(c, &saved, policy)
	})
	return saved, err
}

func (s *Store[T]) saveUnder(c *change, next *T, policy NamePolicy) error {
	if policy.Uniquify {
		if err := s.uniquify(c, next, policy); err != nil {
			return err
		}
	}
	return s.save(c, next)
}

func (s *Store[T]) uniquify(c *change, next *T, policy NamePolicy) error {
	name, column := s.subject(next).Name, s.nameField()
	if err := checkFields(field{column, &name, CheckName}, field{"uniquifySeparator", &policy.Separator, checkLabel}); err != nil {
		return err
	}
	// Names are sorted by their bytes, so this range holds all that the policy could make.
	query := c.Model(new(T)).Where("tenant_id = ? AND id <> ?", c.caller.TenantID, s.meta(next).ID).
		Where(column+" = ? OR "+column+" BETWEEN ? AND ?", name, name+policy.Separator, name+policy.Separator+string(utf8.MaxRune))
	var taken []string
	if err := query.Pluck(column, &taken).Error; err != nil {
		return fmt.Errorf("list %s names: %w", s.noun, err)
	}
	return query.Statement.Schema.LookUpField(column).Set(query.Statement.Context, reflect.ValueOf(next), policy.free(name, taken))
}

func (p NamePolicy) free(name string, taken []string) string {
	isTaken := make(map[string]bool, len(taken))
	for _, other := range taken {
		isTaken[other] = true
	}
	candidate := name
	for number := 1; isTaken[candidate]; number++ {
		suffix := strconv.Itoa(number)
		if !p.Incremental {
			suffix = generateToken()[:randomSuffixLength]
		}
		candidate = name + p.Separator + suffix
	}
	return candidate
}
