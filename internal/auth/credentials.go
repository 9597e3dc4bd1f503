package auth

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

type userCredentials struct {
	UserID  uuid.UUID
	Enabled bool
	// PasswordHash is empty until the user is activated.
	PasswordHash string
	// Generation is in each token and link, so raising it revokes them.
	Generation   int64
	FailedLogins int64
	// Locked stops logins by password, and nothing else.
	Locked bool
}

// InsertCredentials gives a new user credentials without a password.
func InsertCredentials(tx *db.Tx, user uuid.UUID) error {
	if err := tx.Create(&userCredentials{UserID: user, Enabled: true}).Error; err != nil {
		return fmt.Errorf("create the credentials of user %s: %w", user, err)
	}
	return nil
}

// Assignments for updateCredentials.
const (
	revokeTokens = "generation = generation + 1"
	unlock       = "locked = FALSE, failed_logins = 0"
)

// updateCredentials takes the assignments of an SQL SET.
func updateCredentials(tx *db.Tx, user uuid.UUID, assignments string, args ...any) error {
	if err := tx.Exec("UPDATE user_credentials SET "+assignments+" WHERE user_id = ?", append(args, user)...).Error; err != nil {
		return fmt.Errorf("change the credentials of user %s: %w", user, err)
	}
	return nil
}

// EnableUser lets a user act, also after a lockout, or stops the user's logins, tokens and API keys.
func (s *Service) EnableUser(ctx context.Context, caller Caller, id uuid.UUID, enabled bool) error {
	return s.db.Write(ctx, func(tx *db.Tx) error {
		user, err := loadAccount(tx.DB, caller, WriteCredentials, id)
		if err != nil {
			return err
		}
		action, assignments := audit.Activated, "enabled = TRUE, "+unlock
		if !enabled {
			action, assignments = audit.Suspended, "enabled = FALSE, "+revokeTokens
			if err := Retire(tx, caller, user.User, false); err != nil {
				return err
			}
		}
		if err := updateCredentials(tx, id, assignments); err != nil {
			return err
		}
		return audit.Record(tx, caller.Did(action, user.Subject(), nil))
	})
}

// Retire comes before a user is deleted or disabled, and refuses if that could
// lock the installation out. withTenant tells that the whole tenant is going.
func Retire(tx *db.Tx, caller Caller, user User, withTenant bool) error {
	if user.ID == caller.UserID && !withTenant {
		return model.Forbiddenf("You cannot delete or disable yourself: ask another administrator")
	}
	revoking(tx, user.ID)
	if user.Authority != SysAdmin {
		return nil
	}
	// One who is not yet activated cannot take the place of one who is.
	const successors = `SELECT count(*) FROM tb_user
		JOIN user_credentials other ON other.user_id = id AND other.enabled
		JOIN user_credentials own ON own.user_id = ? AND own.user_id <> id
		WHERE authority = ? AND (other.password_hash <> '' OR own.password_hash = '')`
	var count int64
	if err := tx.Raw(successors, user.ID, SysAdmin).Scan(&count).Error; err != nil {
		return fmt.Errorf("count system administrators: %w", err)
	}
	if count == 0 {
		return model.Forbiddenf("The last system administrator cannot be deleted or disabled: activate another first")
	}
	return nil
}

// DisableTenant stops every user of a tenant.
func DisableTenant(tx *db.Tx, tenant uuid.UUID) error {
	const disable = "UPDATE user_credentials SET enabled = FALSE WHERE user_id IN (SELECT id FROM tb_user WHERE tenant_id = ?)"
	if err := tx.Exec(disable, tenant).Error; err != nil {
		return fmt.Errorf("disable the users of tenant %s: %w", tenant, err)
	}
	return nil
}
