package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

var (
	errBadLogin = unauthenticated("Invalid username or password")
	errDisabled = unauthenticated("The user is disabled")
)

// Login trades a password for tokens. Failures are slowed by email and by the
// client's address, and are logged, whether or not the email has a user.
func (s *Service) Login(ctx context.Context, email, password, address string) (Tokens, error) {
	found, refusal := s.verify(ctx, email, password, address)
	if refusal != nil && !errors.Is(refusal, ErrUnauthenticated) {
		return Tokens{}, refusal
	}
	err := s.db.Write(ctx, func(tx *db.Tx) error { return recordLogin(tx, found, address, refusal) })
	switch {
	case err != nil:
		return Tokens{}, err
	case refusal != nil:
		return Tokens{}, refusal
	}
	return s.issue(found, session{id: uuid.NewString()})
}

// verify also gives the account, if there is one, with an ErrUnauthenticated.
func (s *Service) verify(ctx context.Context, email, password, address string) (account, error) {
	if !db.Storable(email) || len(email) > maxTextBytes {
		email = ""
	}
	found, err := take[account](accounts(s.db.Read(ctx)).Where("email = ?", email), nil)
	if err != nil {
		return account{}, err
	}
	// A locked user gets the answer to a wrong password, or guessing could go on.
	err = s.attempts.try(ctx, origin{email, address}, func() bool { return matches(found.PasswordHash, password) && !found.Locked })
	if err == nil && !found.Enabled {
		err = errDisabled
	}
	return found, err
}

// recordLogin keeps no email that has no user: it may be a password in the wrong field.
func recordLogin(tx *db.Tx, found account, address string, refusal error) (err error) {
	entry := found.caller().Did(audit.Login, found.Subject(), map[string]string{"clientAddress": address})
	switch {
	case refusal == nil:
		err = updateCredentials(tx, found.ID, "failed_logins = 0")
	case found.Locked:
		entry.Failure = "The user is locked after too many wrong passwords"
	default:
		entry.Failure = refusal.Error()
		err = countFailure(tx, found, entry)
	}
	if err != nil {
		return err
	}
	return audit.Record(tx, entry)
}

// countFailure never locks a system administrator, as nobody might be left to undo that.
func countFailure(tx *db.Tx, found account, login audit.Entry) error {
	settings, err := loadSettings(tx.DB)
	if err != nil || settings.MaxFailedLoginAttempts == 0 || found.Authority == SysAdmin {
		return err
	}
	const count = "UPDATE user_credentials SET failed_logins = failed_logins + 1, locked = failed_logins >= ? WHERE user_id = ? AND NOT locked RETURNING locked"
	var locked bool
	if err := tx.Raw(count, settings.MaxFailedLoginAttempts, found.ID).Scan(&locked).Error; err != nil {
		return fmt.Errorf("count a failed login of user %s: %w", found.ID, err)
	}
	if !locked {
		return nil
	}
	login.Action, login.Failure = audit.Lockout, ""
	return audit.Record(tx, login)
}

// LoginPublic gives tokens that read what a public customer has.
func (s *Service) LoginPublic(ctx context.Context, publicID string) (Tokens, error) {
	id, _ := uuid.Parse(publicID) // what is no id finds no customer
	visitor, err := s.holder(ctx, unauthenticated("publicId is not the id of a public customer"), byPublicID, id)
	if err != nil {
		return Tokens{}, err
	}
	return s.issue(visitor, session{id: uuid.NewString(), public: true})
}

// Impersonate gives an administrator the tokens of a user, who need not be activated.
func (s *Service) Impersonate(ctx context.Context, caller Caller, id uuid.UUID) (Tokens, error) {
	found, err := s.handOver(ctx, caller, id, "tokens", func(account) error { return nil })
	if err != nil {
		return Tokens{}, err
	}
	return s.issue(found, session{id: uuid.NewString(), impersonated: true})
}

// handOver reads an account for an administrator who is about to be given a way into it, and logs that.
func (s *Service) handOver(ctx context.Context, caller Caller, id uuid.UUID, what string, check func(account) error) (found account, err error) {
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		if found, err = loadAccount(tx.DB, caller, WriteCredentials, id); err != nil {
			return err
		}
		if !found.Enabled {
			return model.Invalidf("The user is disabled: POST /api/user/{id}/userCredentialsEnabled first")
		}
		if err := check(found); err != nil {
			return err
		}
		return audit.Record(tx, caller.Did(audit.CredentialsRead, found.Subject(), map[string]string{"issued": what}))
	})
	return found, err
}

// Logout revokes the tokens of the caller's session. An API key has none, and
// a visitor's give nothing that a new login would not.
func (s *Service) Logout(ctx context.Context, caller Caller, address string) error {
	if caller.Public || caller.session.id == "" {
		return nil
	}
	return s.db.Write(ctx, func(tx *db.Tx) error {
		now := time.Now()
		err := tx.Exec("DELETE FROM ended_session WHERE expiration_time < ?", now.UnixMilli()).Error
		if err == nil {
			// The hour is for a refresh that is under way.
			until := now.Add(refreshLifetime + time.Hour).UnixMilli()
			err = tx.Exec("INSERT INTO ended_session VALUES (?, ?) ON CONFLICT DO NOTHING", caller.session.id, until).Error
		}
		if err != nil {
			return fmt.Errorf("end a session of %s: %w", caller.Email, err)
		}
		revoking(tx, caller.UserID)
		return audit.Record(tx, caller.Did(audit.Logout, caller.user().Subject(), map[string]string{"clientAddress": address}))
	})
}
