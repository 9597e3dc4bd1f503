package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/mail"
	"time"
	"unsafe"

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
	ID             uuid.UUID       `json:"id"`
	CreatedTime    int64           `json:"createdTime"`
	TenantID       uuid.UUID       `json:"tenantId"`
	Version        int64           `json:"version"`
	CustomerID     uuid.UUID       `json:"customerId"`
	Email          string          `json:"email" required:"true"`
	Authority      Authority       `json:"authority" required:"true"`
	FirstName      *string         `json:"firstName"`
	LastName       *string         `json:"lastName"`
	Phone          *string         `json:"phone"`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json"`
	Operator       bool            `json:"operator" doc:"Whether the user may control the pipeline. A save does not change it."`
}

// Meta gives the user's first fields, which are those of a model.Meta. They are
// not embedded so that a literal can name TenantID.
func (u *User) Meta() *model.Meta { return (*model.Meta)(unsafe.Pointer(u)) }

// TableName is for GORM.
func (User) TableName() string { return "tb_user" }

// Subject describes the user to permissions.
func (u User) Subject() Subject {
	return Subject{Type: TypeUser, ID: u.ID, Name: u.Email, TenantID: u.TenantID, CustomerID: u.CustomerID, Operator: u.Operator}
}

func (u User) caller() Caller {
	return Caller{UserID: u.ID, Email: u.Email, TenantID: u.TenantID, CustomerID: u.CustomerID, Authority: u.Authority, Operator: u.Operator}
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

// account is a user who may log in, with what proves it.
type account struct {
	User
	PasswordHash string
	Generation   int64
	// expires is the end of the key or token that was shown; zero for never.
	expires time.Time
	// revoked is closed when an operator loses rights.
	revoked <-chan struct{}
}

func (s *Service) accounts(ctx context.Context) *gorm.DB {
	return s.db.Read(ctx).Select("tb_user.*, password_hash, generation").
		Joins("JOIN user_credentials ON user_id = tb_user.id AND enabled")
}

// CreateUser adds an activated user. With no password, the user can act only through API keys.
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
	user.ID, user.CreatedTime, user.Version = uuid.Must(uuid.NewV7()), time.Now().UnixMilli(), 1
	user.Operator = user.Operator || user.Authority == SysAdmin
	credentials := userCredentials{UserID: user.ID, Enabled: true}
	if password != "" {
		if credentials.PasswordHash, err = hashPassword(password); err != nil {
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

// User reads a user whom the caller may see.
func (s *Service) User(ctx context.Context, caller Caller, id uuid.UUID) (User, error) {
	return loadUser(s.db.Read(ctx), caller, Read, id)
}

func loadUser(handle *gorm.DB, caller Caller, op Operation, id uuid.UUID) (User, error) {
	user, err := take[User](handle.Where("id = ?", id), model.NotFoundf("User with id [%s] is not found", id))
	if err == nil {
		err = caller.Check(op, user.Subject())
	}
	return user, err
}

// SetOperator lets a tenant administrator control the pipeline, or no longer.
func (s *Service) SetOperator(ctx context.Context, caller Caller, id uuid.UUID, operator bool) (user User, err error) {
	if caller.Authority != SysAdmin {
		return User{}, ErrDenied
	}
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		if user, err = loadUser(tx.DB, caller, Write, id); err != nil {
			return err
		}
		if user.Authority == SysAdmin && !operator {
			return model.Invalidf("A system administrator is always an operator")
		}
		user.Operator = operator
		Revoking(tx, id)
		if err := tx.Model(&user).Update("operator", operator).Error; err != nil {
			return fmt.Errorf("set operator of user %s: %w", id, err)
		}
		return audit.Record(tx, caller.Did(audit.Updated, user.Subject(), map[string]any{"operator": operator}))
	})
	return user, err
}
