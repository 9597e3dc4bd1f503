package auth

import (
	"context"
	"fmt"
	"time"

	"gorm.io/gorm"
)

// account is a user with what proves it.
type account struct {
	User
	Enabled      bool
	Locked       bool
	PasswordHash string
	Generation   int64
	// These are of the key or token that was shown. Expires is in Unix milliseconds, or 0 for never.
	KeyEnabled bool
	Expires    int64
	Delegated  bool

	session session
	// revoked is closed when an operator loses rights.
	revoked <-chan struct{}
}

// session is what a login and the refreshes after it have in common.
type session struct {
	id string
	// impersonated marks one that an administrator opened in the user's name, or the use of a delegated key.
	impersonated bool
	// public marks one of a visitor, who is no user.
	public bool
}

func (a account) caller() Caller {
	caller := a.User.caller()
	caller.session, caller.Public = a.session, a.session.public
	return caller
}

func expired(unixMilli int64) bool { return unixMilli != 0 && unixMilli <= time.Now().UnixMilli() }

// Each request runs one of these, so they read no more than a Caller needs.
const (
	callerColumns = "SELECT u.id, u.tenant_id, u.customer_id, u.email, u.authority, u.operator, c.enabled"
	ofUsers       = " FROM tb_user u JOIN user_credentials c ON c.user_id = u.id"

	byKey = callerColumns + ", k.enabled AS key_enabled, k.delegated, k.expiration_time AS expires" + ofUsers +
		" JOIN api_key k ON k.user_id = u.id WHERE k.value_hash = ?"
	byToken = callerColumns + ofUsers + " WHERE u.id = ? AND c.generation = ? AND c.enabled AND NOT EXISTS (SELECT 1 FROM ended_session WHERE id = ?)"

	byPublicID = "SELECT id AS customer_id, tenant_id, id AS email, '" + string(CustomerUser) + "' AS authority" +
		" FROM customer WHERE id = ? AND title = '" + PublicCustomerTitle + "'"
)

// holder runs a statement that stays prepared, and gives missing if it finds nobody.
func (s *Service) holder(ctx context.Context, missing error, statement string, args ...any) (found account, _ error) {
	switch result := s.db.Read(ctx).Session(&gorm.Session{PrepareStmt: true}).Raw(statement, args...).Scan(&found); {
	case result.Error != nil:
		return account{}, fmt.Errorf("find the caller: %w", result.Error)
	case result.RowsAffected == 0:
		return account{}, missing
	}
	return found, nil
}

// accounts starts a query of whole accounts.
func accounts(handle *gorm.DB) *gorm.DB {
	return handle.Select("tb_user.*, enabled, locked, password_hash, generation").Joins("JOIN user_credentials ON user_id = tb_user.id")
}
