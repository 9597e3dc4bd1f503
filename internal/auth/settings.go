package auth

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	minPasswordLength = 6
	maxPasswordBytes  = 72 // all that bcrypt reads
	maxLinkHours      = 24
)

// SecuritySettings hold for the whole installation.
type SecuritySettings struct {
	PasswordPolicy         PasswordPolicy `json:"passwordPolicy"`
	MaxFailedLoginAttempts int64          `json:"maxFailedLoginAttempts" doc:"One more wrong password in a row locks a user. 0, the default, locks nobody."`
	ActivationHours        int            `json:"userActivationTokenTtl" doc:"From 1 to 24, the default."`
	ResetHours             int            `json:"passwordResetTokenTtl" doc:"From 1 to 24, the default."`
}

// PasswordPolicy is for the passwords that users choose.
type PasswordPolicy struct {
	MinimumLength            int   `json:"minimumLength" doc:"From 6, the default."`
	MaximumLength            int   `json:"maximumLength" doc:"Up to 72, the default."`
	MinimumUppercaseLetters  int   `json:"minimumUppercaseLetters"`
	MinimumLowercaseLetters  int   `json:"minimumLowercaseLetters"`
	MinimumDigits            int   `json:"minimumDigits"`
	MinimumSpecialCharacters int   `json:"minimumSpecialCharacters"`
	AllowWhitespaces         *bool `json:"allowWhitespaces" doc:"Default: true."`
	// These are read only to be refused, so that nobody believes them to hold.
	ExpirationDays int  `json:"passwordExpirationPeriodDays" doc:"Must be 0."`
	ReuseDays      int  `json:"passwordReuseFrequencyDays" doc:"Must be 0."`
	ForceReset     bool `json:"forceUserToResetPasswordIfNotValid" doc:"Must be false."`
}

func (s SecuritySettings) withDefaults() SecuritySettings {
	p := &s.PasswordPolicy
	p.MinimumLength, p.MaximumLength = cmp.Or(p.MinimumLength, minPasswordLength), cmp.Or(p.MaximumLength, maxPasswordBytes)
	p.AllowWhitespaces = cmp.Or(p.AllowWhitespaces, new(true))
	s.ActivationHours, s.ResetHours = cmp.Or(s.ActivationHours, maxLinkHours), cmp.Or(s.ResetHours, maxLinkHours)
	return s
}

var defaultPolicy = SecuritySettings{}.withDefaults().PasswordPolicy

func (s SecuritySettings) check() error {
	p := s.PasswordPolicy
	switch {
	case s.MaxFailedLoginAttempts < 0:
		return model.Invalidf("maxFailedLoginAttempts must be 0 or more")
	case min(s.ActivationHours, s.ResetHours) < 1 || max(s.ActivationHours, s.ResetHours) > maxLinkHours:
		return model.Invalidf("userActivationTokenTtl and passwordResetTokenTtl must be from 1 to %d hours", maxLinkHours)
	case p.MinimumLength < minPasswordLength || p.MaximumLength < p.MinimumLength || p.MaximumLength > maxPasswordBytes:
		return model.Invalidf("passwordPolicy.minimumLength and maximumLength must be in order, from %d to %d", minPasswordLength, maxPasswordBytes)
	case p.ExpirationDays != 0 || p.ReuseDays != 0 || p.ForceReset:
		return model.Invalidf("passwordPolicy.passwordExpirationPeriodDays, passwordReuseFrequencyDays and forceUserToResetPasswordIfNotValid are not supported: leave them out")
	}
	room := p.MaximumLength
	for _, class := range p.classes() {
		if room -= class.least; class.least < 0 || room < 0 {
			return model.Invalidf("passwordPolicy's minimum of %s must be 0 or more, and with the other minimums fit in maximumLength", class.name)
		}
	}
	return nil
}

type characterClass struct {
	name  string
	least int
	has   func(rune) bool
}

func (p PasswordPolicy) classes() []characterClass {
	return []characterClass{
		{"upper-case letters", p.MinimumUppercaseLetters, unicode.IsUpper},
		{"lower-case letters", p.MinimumLowercaseLetters, unicode.IsLower},
		{"digits", p.MinimumDigits, unicode.IsDigit},
		{"special characters", p.MinimumSpecialCharacters, func(r rune) bool { return unicode.IsPunct(r) || unicode.IsSymbol(r) }},
	}
}

func (p PasswordPolicy) admit(password string) error {
	if length := utf8.RuneCountInString(password); length < p.MinimumLength || length > p.MaximumLength || len(password) > maxPasswordBytes {
		return weakPassword("%d to %d characters, in at most %d bytes", p.MinimumLength, p.MaximumLength, maxPasswordBytes)
	}
	if !*p.AllowWhitespaces && strings.ContainsFunc(password, unicode.IsSpace) {
		return weakPassword("no white space")
	}
	for _, class := range p.classes() {
		count := 0
		for _, character := range password {
			if class.has(character) {
				count++
			}
		}
		if count < class.least {
			return weakPassword("%d or more %s", class.least, class.name)
		}
	}
	return nil
}

func weakPassword(format string, args ...any) error {
	return &model.CallerError{Kind: ErrWeakPassword, Message: "The password must have " + fmt.Sprintf(format, args...)}
}

type settingsRow struct {
	Document SecuritySettings `gorm:"serializer:json"`
}

// TableName is for GORM.
func (settingsRow) TableName() string { return "security_settings" }

func loadSettings(handle *gorm.DB) (SecuritySettings, error) {
	row, err := take[settingsRow](handle, nil)
	return row.Document.withDefaults(), err
}

// SecuritySettings reads the settings. It checks no permission.
func (s *Service) SecuritySettings(ctx context.Context) (SecuritySettings, error) {
	return loadSettings(s.db.Read(ctx))
}

// SaveSecuritySettings replaces the settings. Passwords that are already set stay valid.
func (s *Service) SaveSecuritySettings(ctx context.Context, caller Caller, settings SecuritySettings) (SecuritySettings, error) {
	settings, subject := settings.withDefaults(), Subject{Type: typeAdminSettings, Name: "securitySettings"}
	if err := cmp.Or(caller.Check(Write, subject), settings.check()); err != nil {
		return SecuritySettings{}, err
	}
	return settings, s.db.Write(ctx, func(tx *db.Tx) error {
		err := tx.Exec("DELETE FROM security_settings").Error
		if err == nil {
			err = tx.Create(&settingsRow{settings}).Error
		}
		if err != nil {
			return fmt.Errorf("store the security settings: %w", err)
		}
		return audit.Record(tx, caller.Did(audit.Updated, subject, settings))
	})
}
