package setup_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/setup"
)

const email = "chief@example.com"

func open(t *testing.T) (s setup.Setup, keyFile string) {
	s.DB = dbtest.Open(t)
	var authErr, entityErr error
	s.Auth, authErr = auth.Open(t.Context(), s.DB)
	s.Entities, entityErr = entity.Open(t.Context(), s.DB, nil)
	if err := errors.Join(authErr, entityErr); err != nil {
		t.Fatal(err)
	}
	return s, filepath.Join(t.TempDir(), "admin.key")
}

func TestEnsureTenantIsIdempotentAndMendsTheKeyFile(t *testing.T) {
	s, keyFile := open(t)
	tenant, password, err := s.EnsureTenant(t.Context(), "Plant", email, "", true, keyFile)
	if err != nil {
		t.Fatal(err)
	}
	previous, _ := os.ReadFile(keyFile)
	for _, step := range []struct {
		name    string
		damage  func() error
		sameKey bool
	}{
		{"untouched", func() error { return nil }, true},
		{"removed", func() error { return os.Remove(keyFile) }, false},
		{"unknown key", func() error { return os.WriteFile(keyFile, []byte("tb_stale"), 0o600) }, false},
	} {
		if err := step.damage(); err != nil {
			t.Fatal(err)
		}
		if again, generated, err := s.EnsureTenant(t.Context(), "Plant", email, "another password", true, keyFile); again != tenant || generated != "" || err != nil {
			t.Fatalf("%s: EnsureTenant = %s, %q, %v; want %s alone", step.name, again, generated, err, tenant)
		}
		key, _ := os.ReadFile(keyFile)
		info, _ := os.Stat(keyFile)
		caller, err := s.Auth.Authenticate(t.Context(), "ApiKey "+string(key))
		if err != nil || caller.TenantID != tenant || !caller.Operator {
			t.Errorf("%s: the key acts as %+v, %v", step.name, caller, err)
		}
		if (string(key) == string(previous)) != step.sameKey || key[len(key)-1] == '\n' || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: key %q after %q, mode %s", step.name, key, previous, info.Mode())
		}
		previous = key
	}
	if _, err := s.Auth.Login(t.Context(), email, password, ""); err != nil {
		t.Errorf("Login with the generated password: %v", err)
	}
}

func TestRefusedPasswordLeavesNoTenant(t *testing.T) {
	s, keyFile := open(t)
	_, _, err := s.EnsureTenant(t.Context(), "Plant", email, "short", true, keyFile)
	var tenants int64
	if s.DB.Read(t.Context()).Table("tenant").Count(&tenants); !errors.Is(err, auth.ErrWeakPassword) || tenants != 0 {
		t.Errorf("error %v and %d tenants, want ErrWeakPassword and none", err, tenants)
	}
}

func TestEnsureSysAdminKeepsTheFirstPassword(t *testing.T) {
	s, _ := open(t)
	for _, password := range []string{"given at first", ""} {
		if generated, err := s.EnsureSysAdmin(t.Context(), password); generated != "" || err != nil {
			t.Fatalf("EnsureSysAdmin(%q) = %q, %v", password, generated, err)
		}
	}
	tokens, _ := s.Auth.Login(t.Context(), setup.SysAdminEmail, "given at first", "")
	if caller, err := s.Auth.Authenticate(t.Context(), "Bearer "+tokens.Token); err != nil || caller.Authority != auth.SysAdmin || !caller.Operator {
		t.Errorf("logged in as %+v, %v", caller, err)
	}
}

func TestInitialUsersAreNotMadeAgainOnceRenamedOrDeleted(t *testing.T) {
	s, keyFile := open(t)
	ctx, system := t.Context(), auth.Internal(uuid.Nil)
	succeeds := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tenant, _, err := s.EnsureTenant(ctx, "Plant", email, "", true, keyFile)
	succeeds(err)
	startGives := func(want uuid.UUID) {
		t.Helper()
		if got, generated, err := s.EnsureTenant(ctx, "Plant", email, "", true, keyFile); got != want || generated != "" || err != nil {
			t.Errorf("EnsureTenant = %s, %q, %v; want %s alone", got, generated, err, want)
		}
	}
	admin, err := s.Auth.UserByEmail(ctx, email)
	succeeds(err)
	admin.Email = "renamed@example.com"
	_, err = s.Entities.Users.Save(ctx, system, admin)
	succeeds(err)
	startGives(tenant)
	succeeds(s.Entities.Users.Delete(ctx, system, admin.ID))
	startGives(uuid.Nil)

	succeeds(s.Entities.DeleteTenant(ctx, system, tenant))
	if fresh, generated, err := s.EnsureTenant(ctx, "Plant", email, "", true, keyFile); fresh == uuid.Nil || generated == "" || err != nil {
		t.Errorf("with no tenant left, EnsureTenant = %s, %q, %v", fresh, generated, err)
	}
}
