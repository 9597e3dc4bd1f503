package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/mail"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const maxTextBytes = 255

// PublicCustomerTitle is that of a tenant's public customer, and of no other.
const PublicCustomerTitle = "Public"

// IsEmail tells whether text is a bare address.
func IsEmail(text string) bool {
	address, err := mail.ParseAddress(text)
	return err == nil && address.Address == text && len(text) <= maxTextBytes
}

// User is a person or a program that can log in.
type User struct {
	model.Meta
	CustomerID     uuid.UUID       `json:"customerId"`
	Email          string          `json:"email" required:"true"`
	Authority      Authority       `json:"authority" required:"true"`
	FirstName      *string         `json:"firstName"`
	LastName       *string         `json:"lastName"`
	Phone          *string         `json:"phone"`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json"`
	Operator       bool            `json:"operator" doc:"Whether the user may control the pipeline. A save does not change it."`
}

// TableName is for GORM.
func (User) TableName() string { return "tb_user" }

// Subject describes the user to permissions.
func (u User) Subject() Subject {
	return Subject{Type: TypeUser, ID: u.ID, Name: u.Email, TenantID: u.TenantID, CustomerID: u.CustomerID, Operator: u.Operator}
}

func (u User) caller() Caller {
	return Caller{UserID: u.ID, Email: u.Email, TenantID: u.TenantID, CustomerID: u.CustomerID, Authority: u.Authority, Operator: u.Operator}
}

func (c Caller) user() User {
	return User{Meta: model.Meta{ID: c.UserID, TenantID: c.TenantID}, Email: c.Email, CustomerID: c.CustomerID, Authority: c.Authority, Operator: c.Operator}
}

// Check tells what is wrong with the email or the role.
func (u User) Check() error {
	if !IsEmail(u.Email) {
		return model.Invalidf("email %.80q is not an address like name@example.com", u.Email)
	}
	hasTenant, hasCustomer := u.TenantID != uuid.Nil, u.CustomerID != uuid.Nil
	fits := map[Authority]bool{
		SysAdmin:     !hasTenant && !hasCustomer,
		TenantAdmin:  hasTenant && !hasCustomer,
		CustomerUser: hasTenant && hasCustomer,
	}
	if !fits[u.Authority] {
		return model.Invalidf("authority must be %s with no tenant, %s with a tenant, or %s with a tenant and a customer", SysAdmin, TenantAdmin, CustomerUser)
	}
	return nil
}

// CreateUser adds a user for Millrace itself: it checks no permission and no limit. With no password, the user cannot log in yet.
func (s *Service) CreateUser(ctx context.Context, user User, password string) (created User, err error) {
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		created, err = InsertUser(tx, user, password)
		return err
	})
	return created, err
}

// InsertUser is CreateUser inside a larger transaction, which waits for the password to be hashed.
func InsertUser(tx *db.Tx, user User, password string) (_ User, err error) {
	if err := user.Check(); err != nil {
		return User{}, err
	}
	user.Meta = model.NewMeta(user.TenantID)
	user.Operator = user.Operator || user.Authority == SysAdmin
	credentials := userCredentials{UserID: user.ID, Enabled: true}
	if password != "" {
		if credentials.PasswordHash, err = hashPassword(password, defaultPolicy); err != nil {
			return User{}, err
		}
	}
	if err = tx.Create(&user).Error; err == nil {
		err = tx.Create(&credentials).Error
	}
	switch {
	case errors.Is(err, gorm.ErrDuplicatedKey):
		return User{}, model.Invalidf("User with email '%s' already present in database!", user.Email)
	case err != nil:
		return User{}, fmt.Errorf("create user %s: %w", user.Email, err)
	}
	return user, audit.Record(tx, Internal(user.TenantID).Did(audit.Added, user.Subject(), map[string]any{"entity": user}))
}

// UserByEmail finds a user in any tenant, or gives model.ErrNotFound. It checks no permission.
func (s *Service) UserByEmail(ctx context.Context, email string) (User, error) {
	missing := model.NotFoundf("No user has the email %q", email)
	if !db.Storable(email) {
		return User{}, missing
	}
	return take[User](s.db.Read(ctx).Where("email = ?", email), missing)
}

// Standing tells whether a user can log in. One who is locked is not Enabled.
type Standing struct{ Enabled, Activated bool }

// User reads a user whom the caller may see.
func (s *Service) User(ctx context.Context, caller Caller, id uuid.UUID) (User, Standing, error) {
	found, err := loadAccount(s.db.Read(ctx), caller, Read, id)
	return found.User, Standing{Enabled: found.Enabled && !found.Locked, Activated: found.PasswordHash != ""}, err
}

// Self reads the caller's user. A visitor has none, and gets a likeness.
func (s *Service) Self(ctx context.Context, caller Caller) (User, error) {
	if !caller.Public {
		user, _, err := s.User(ctx, caller, caller.UserID)
		return user, err
	}
	visitor := caller.user()
	visitor.ID, visitor.FirstName = model.Nobody, new(PublicCustomerTitle)
	return visitor, nil
}

func loadAccount(handle *gorm.DB, caller Caller, op Operation, id uuid.UUID) (account, error) {
	found, err := take[account](accounts(handle).Where("id = ?", id), model.NotFoundf("User with id [%s] is not found", id))
	if err == nil {
		err = caller.Check(op, found.Subject())
	}
	return found, err
}

// SetOperator lets a tenant administrator control the pipeline, or no longer.
func (s *Service) SetOperator(ctx context.Context, caller Caller, id uuid.UUID, operator bool) (user User, err error) {
	if caller.Authority != SysAdmin {
		return User{}, ErrDenied
	}
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		found, err := loadAccount(tx.DB, caller, Write, id)
		switch user = found.User; {
		case err != nil || user.Operator == operator:
			return err
		case user.Authority == SysAdmin:
			return model.Invalidf("A system administrator is always an operator")
		case operator:
			if err := endDelegations(tx, id); err != nil {
				return err
			}
		}
		revoking(tx, id)
		if err := tx.Model(&user).Update("operator", operator).Error; err != nil {
			return fmt.Errorf("set operator of user %s: %w", id, err)
		}
		return audit.Record(tx, caller.Did(audit.Updated, user.Subject(), map[string]any{"operator": operator}))
	})
	return user, err
}

// endDelegations ends the tokens, links and keys of a user that colleagues may
// hold, or these would rise with the user.
func endDelegations(tx *db.Tx, user uuid.UUID) error {
	if err := tx.Exec("DELETE FROM api_key WHERE user_id = ? AND delegated", user).Error; err != nil {
		return fmt.Errorf("delete the delegated keys of user %s: %w", user, err)
	}
	return updateCredentials(tx, user, revokeTokens)
}
