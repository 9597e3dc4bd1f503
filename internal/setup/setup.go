// Package setup creates what a new installation needs. Its calls are meant
// for every start: they change nothing that is in place, and finish what a
// crash interrupted.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/durable"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// SysAdminEmail is the login of the first system administrator.
const SysAdminEmail = "sysadmin@millrace.local"

// Setup holds the services that it fills.
type Setup struct {
	DB       db.DB
	Auth     *auth.Service
	Entities *entity.Service
}

// EnsureTenant gives the tenant of the user who was created with this email, creating
// both if there is no such user, and sees that keyFile holds an API key of that user.
// An operator who has been deleted stays so while there is any tenant, and the result is uuid.Nil.
//
// generatedPassword is set only if the user was created now and password is
// empty. It is set even when the key file then fails, as it cannot be had again.
func (s Setup) EnsureTenant(ctx context.Context, title, email, password string, operator bool, keyFile string) (tenant uuid.UUID, generatedPassword string, err error) {
	admin, err := s.initialUser(ctx, email)
	if errors.Is(err, errDeleted) && operator {
		if _, err = s.Entities.FindTenant(ctx, ""); err == nil {
			return uuid.Nil, "", nil
		}
	}
	if errors.Is(err, model.ErrNotFound) {
		admin, generatedPassword, err = s.createUser(ctx, email, password, func(tx *db.Tx) (auth.User, error) {
			tenant, err := s.Entities.InsertTenant(tx, title)
			return auth.User{Meta: model.Meta{TenantID: tenant}, Email: email, Authority: auth.TenantAdmin, Operator: operator}, err
		})
	}
	if err != nil {
		return uuid.Nil, "", err
	}
	if err := s.ensureKeyFile(ctx, admin, keyFile); err != nil {
		return admin.TenantID, generatedPassword, fmt.Errorf("keep an API key in %s: %w", keyFile, err)
	}
	return admin.TenantID, generatedPassword, nil
}

// EnsureSysAdmin creates SysAdminEmail if there is no system administrator. It treats the password as EnsureTenant does.
func (s Setup) EnsureSysAdmin(ctx context.Context, password string) (generatedPassword string, err error) {
	if found, err := s.Entities.Users.List(ctx, auth.Internal(uuid.Nil), db.PageLink{PageSize: 1}); err != nil || found.TotalElements > 0 {
		return "", err
	}
	_, generatedPassword, err = s.createUser(ctx, SysAdminEmail, password, func(*db.Tx) (auth.User, error) {
		return auth.User{Email: SysAdminEmail, Authority: auth.SysAdmin}, nil
	})
	return generatedPassword, err
}

var errDeleted = fmt.Errorf("the user has been deleted: %w", model.ErrNotFound)

// initialUser follows the user who was created with email, whatever the email is now.
// Failing that, it takes whoever has the email.
func (s Setup) initialUser(ctx context.Context, email string) (user auth.User, err error) {
	var ids []uuid.UUID
	err = s.DB.Read(ctx).Table("initial_user").Where("email = ?", email).Pluck("user_id", &ids).Error
	if err == nil {
		err = s.DB.Read(ctx).Where("id IN ?", ids).Find(&user).Error
	}
	if err != nil {
		return auth.User{}, fmt.Errorf("find the user created as %s: %w", email, err)
	}
	if user.ID != uuid.Nil {
		return user, nil
	}
	if user, err = s.Auth.UserByEmail(ctx, email); errors.Is(err, model.ErrNotFound) && len(ids) > 0 {
		err = errDeleted
	}
	return user, err
}

// createUser runs prepare in the transaction that creates the user, so no tenant is left without one.
func (s Setup) createUser(ctx context.Context, email, password string, prepare func(*db.Tx) (auth.User, error)) (user auth.User, generated string, err error) {
	if password == "" {
		generated = auth.GeneratePassword()
	}
	err = s.DB.Write(ctx, func(tx *db.Tx) error {
		if user, err = prepare(tx); err == nil {
			user, err = auth.InsertUser(tx, user, cmp.Or(password, generated))
		}
		if err != nil {
			return err
		}
		return tx.Exec("INSERT INTO initial_user VALUES (?, ?) ON CONFLICT (email) DO UPDATE SET user_id = excluded.user_id", email, user.ID).Error
	})
	if err != nil {
		return auth.User{}, "", fmt.Errorf("create %s: %w", email, err)
	}
	return user, generated, nil
}

// ensureKeyFile leaves a key that is disabled in place: someone meant that.
func (s Setup) ensureKeyFile(ctx context.Context, user auth.User, path string) error {
	held, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	key, err := s.Auth.APIKeyByValue(ctx, strings.TrimSpace(string(held)))
	if err != nil && !errors.Is(err, auth.ErrUnauthenticated) {
		return err
	}
	if key.UserID == user.ID {
		return nil
	}
	value, err := s.Auth.IssueAPIKey(ctx, user, filepath.Base(path))
	if err != nil {
		return err
	}
	return durable.WriteFile(path, value)
}
