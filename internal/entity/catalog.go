package entity

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// catalog is what the profiles of devices and those of assets have in common: one
// is the default, and a profile's name is the type of its members.
type catalog[P any] struct {
	// member is "device" or "asset", from which the names of tables, columns and fields follow.
	member    string
	isDefault func(*P) *bool
	blank     func(name string) P
}

func (k *catalog[P]) table() string { return k.member + "_profile" }

// column is where a member refers to its profile.
func (k *catalog[P]) column() string { return k.table() + "_id" }

// Default reads the profile of the members that name none. Customer users may call it.
func (s *Store[P]) Default(ctx context.Context, caller auth.Caller) (P, error) {
	return s.loadDefault(s.service.db.Read(ctx), caller)
}

func (s *Store[P]) loadDefault(handle *gorm.DB, caller auth.Caller) (P, error) {
	return s.take(handle.Where("tenant_id = ? AND is_default", caller.TenantID), caller, auth.ReadInfo, "default", true)
}

// SetDefault makes a profile its tenant's default.
func (s *Store[P]) SetDefault(ctx context.Context, caller auth.Caller, id uuid.UUID) (profile P, err error) {
	err = s.service.db.Write(ctx, func(tx *db.Tx) error {
		profile, err = s.SetDefaultIn(tx, caller, id)
		return err
	})
	return profile, err
}

// SetDefaultIn is SetDefault inside a larger transaction.
func (s *Store[P]) SetDefaultIn(tx *db.Tx, caller auth.Caller, id uuid.UUID) (profile P, err error) {
	if profile, err = s.load(tx.DB, caller, auth.Write, id); err != nil || *s.catalog.isDefault(&profile) {
		return profile, err
	}
	c := &change{Tx: tx, caller: caller}
	former, err := s.loadDefault(c.DB, caller)
	if err == nil {
		err = s.mark(c, &former, false)
	}
	if err == nil {
		err = s.mark(c, &profile, true)
	}
	return profile, err
}

func (s *Store[P]) mark(c *change, profile *P, isDefault bool) error {
	old := *profile
	*s.catalog.isDefault(profile) = isDefault
	if err := s.amend(c, profile, &old); err != nil {
		return err
	}
	return s.announce(c, audit.Updated, profile, &old)
}

// Names lists the profiles of the caller's tenant by name, all or only those that have members.
func (s *Store[P]) Names(ctx context.Context, caller auth.Caller, usedOnly bool) ([]auth.Subject, error) {
	query, err := s.allOf(ctx, caller, auth.ReadInfo, caller.TenantID)
	if err != nil {
		return nil, err
	}
	if k := s.catalog; usedOnly {
		query = query.Where("EXISTS (SELECT 1 FROM " + k.member + " WHERE " + k.column() + " = " + k.table() + ".id)")
	}
	return s.subjects(query.Order("name"))
}

// choose finds a member's profile: by id, else by name, creating it if it is missing, else the default.
func (s *Store[P]) choose(c *change, id uuid.UUID, name string) (profile P, err error) {
	switch {
	case id != uuid.Nil:
		if profile, err = s.load(c.DB, c.caller, auth.ReadInfo, id); errors.Is(err, model.ErrNotFound) {
			err = model.Invalidf("%sProfileId %s is no %s", s.catalog.member, id, inSentence(s.noun))
		}
	case name != "":
		if profile, err = s.named(c.DB, c.caller, auth.ReadInfo, name); errors.Is(err, model.ErrNotFound) {
			profile = s.catalog.blank(name)
			err = s.save(c, &profile)
		}
	default:
		profile, err = s.loadDefault(c.DB, c.caller)
	}
	return profile, err
}

// keepOneDefault lets no save move the mark: only SetDefault does.
func (s *Store[P]) keepOneDefault(c *change, next, old *P) error {
	isDefault := s.catalog.isDefault(next)
	if old != nil && *s.catalog.isDefault(old) {
		*isDefault = true
		return nil
	}
	if !*isDefault {
		return nil
	}
	refusal := model.Invalidf("default is true, but another profile is the default: save with false, then POST /api/%sProfile/{id}/default", s.catalog.member)
	return c.refuseIf(refusal, s.catalog.table(), "tenant_id = ? AND is_default", s.meta(next).TenantID)
}

// retypeMembers passes on a profile's new name.
func (s *Store[P]) retypeMembers(c *change, next, old *P) error {
	profile := s.subject(next)
	if old == nil || s.subject(old).Name == profile.Name {
		return nil
	}
	if err := c.Exec("UPDATE "+s.catalog.member+" SET type = ? WHERE "+s.catalog.column()+" = ?", profile.Name, profile.ID).Error; err != nil {
		return fmt.Errorf("give the members of profile %s its new name: %w", profile.ID, err)
	}
	return nil
}

func (s *Store[P]) refuseIfNeeded(c *change, old *P) error {
	if *s.catalog.isDefault(old) && !c.cascading {
		return model.Invalidf("The default %s cannot be deleted: make another the default first", inSentence(s.noun))
	}
	profile := s.subject(old)
	refusal := model.Invalidf("%s %q still has %ss: move or delete them first", s.noun, profile.Name, s.catalog.member)
	return c.refuseIf(refusal, s.catalog.member, s.catalog.column()+" = ?", profile.ID)
}
