package auth

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
	"golang.org/x/crypto/bcrypt"

	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/model"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// openAt opens the database as a process of its own would.
func openAt(t *testing.T, place dbtest.Place) *Service { return must(Open(t.Context(), place.Open(t))) }

func TestPasswordSetByAnotherProcessRevokesTokensAtOnce(t *testing.T) {
	ctx, place := t.Context(), dbtest.New(t)
	server := openAt(t, place)
	user := must(server.CreateUser(ctx, User{Email: "ada@example.com", Authority: SysAdmin}, "first password"))
	tokens, key := must(server.Login(ctx, user.Email, "first password", "")), must(server.IssueAPIKey(ctx, user, ""))

	command := openAt(t, place)
	if _, err := command.Authenticate(ctx, "Bearer "+tokens.Token); err != nil {
		t.Errorf("the signing key did not survive: %v", err)
	}
	if err := command.SetPassword(ctx, user.Email, "second password"); err != nil {
		t.Fatal(err)
	}
	_, accessErr := server.Authenticate(ctx, "Bearer "+tokens.Token)
	_, refreshErr := server.Refresh(ctx, tokens.RefreshToken)
	if !errors.Is(accessErr, ErrTokenExpired) || !errors.Is(refreshErr, ErrTokenExpired) {
		t.Errorf("old tokens give %v and %v, want ErrTokenExpired", accessErr, refreshErr)
	}
	for _, header := range []string{"ApiKey " + key, "Bearer " + must(server.Login(ctx, user.Email, "second password", "")).Token} {
		if caller, err := server.Authenticate(ctx, header); err != nil || caller.UserID != user.ID {
			t.Errorf("%.6s gives %+v, %v", header, caller, err)
		}
	}
}

func TestOnlyOurOwnLiveTokensPass(t *testing.T) {
	s := openAt(t, dbtest.New(t))
	holder := account{User: must(s.CreateUser(t.Context(), User{Email: "ada@example.com", Authority: SysAdmin}, ""))}
	live := newClaims(holder, session{id: "s"}, "SYS_ADMIN", time.Hour)
	for name, c := range map[string]struct {
		token string
		want  error
	}{
		"live":      {must(s.sign(live)), nil},
		"expired":   {must(s.sign(newClaims(holder, session{id: "s"}, "SYS_ADMIN", -time.Second))), ErrTokenExpired},
		"other key": {must((&Service{secret: randomBytes(64)}).sign(live)), ErrTokenExpired},
		"unsigned":  {must(jwt.NewWithClaims(jwt.SigningMethodNone, live).SignedString(jwt.UnsafeAllowNoneSignatureType)), ErrTokenExpired},
		"refresh":   {must(s.issue(holder, session{id: "s"})).RefreshToken, ErrUnauthenticated},
		"malformed": {"a.b", ErrUnauthenticated},
	} {
		if _, err := s.Authenticate(t.Context(), "Bearer "+c.token); !errors.Is(err, c.want) {
			t.Errorf("%s token: %v, want %v", name, err, c.want)
		}
	}
}

func TestFailuresLockOneOriginBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, guesser := newAttempts(), origin{"ada@example.com", "192.0.2.9"}
		try := func(from origin, right bool, want error) {
			t.Helper()
			if err := a.try(t.Context(), from, func() bool { return right }); !errors.Is(err, want) {
				t.Errorf("attempt from %v: %v, want %v", from, err, want)
			}
		}
		for range maxFailures {
			try(guesser, false, ErrUnauthenticated)
		}
		try(guesser, true, ErrTooManyAttempts)
		try(origin{guesser.email, "192.0.2.1"}, true, nil)
		time.Sleep(lockTime)
		try(guesser, true, nil)
		if len(a.failed) != 0 {
			t.Errorf("%d origins are still remembered", len(a.failed))
		}
	})
}

func TestDecoyTakesTheWorkOfARealHash(t *testing.T) {
	err := bcrypt.CompareHashAndPassword([]byte(decoyHash), []byte("guess"))
	if cost, _ := bcrypt.Cost([]byte(decoyHash)); cost != bcrypt.DefaultCost || !errors.Is(err, bcrypt.ErrMismatchedHashAndPassword) {
		t.Errorf("the decoy has cost %d and gives %v", cost, err)
	}
}

func TestCreateUserNamesWhatIsWrong(t *testing.T) {
	s := openAt(t, dbtest.New(t))
	must(s.CreateUser(t.Context(), User{Email: "ada@example.com", Authority: SysAdmin}, ""))
	for want, user := range map[string]User{
		"already present": {Meta: model.Meta{TenantID: uuid.New()}, Email: "ada@example.com", Authority: TenantAdmin},
		"not an address":  {Email: "Ada <ada@example.com>", Authority: SysAdmin},
		"authority must":  {Email: "bo@example.com", Authority: TenantAdmin},
	} {
		if _, err := s.CreateUser(t.Context(), user, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("CreateUser(%s): %v, want %q", user.Email, err, want)
		}
	}
}

func TestLogoutEndsOneSessionForEveryProcess(t *testing.T) {
	ctx, place := t.Context(), dbtest.New(t)
	s := openAt(t, place)
	user := must(s.CreateUser(ctx, User{Email: "ada@example.com", Authority: SysAdmin}, "a password"))
	first, other := must(s.Login(ctx, user.Email, "a password", "")), must(s.Login(ctx, user.Email, "a password", ""))
	refreshed := must(s.Refresh(ctx, first.RefreshToken))
	if err := s.Logout(ctx, must(s.Authenticate(ctx, "Bearer "+first.Token)), ""); err != nil {
		t.Fatal(err)
	}
	restarted := openAt(t, place)
	_, accessErr := restarted.Authenticate(ctx, "Bearer "+refreshed.Token)
	_, refreshErr := restarted.Refresh(ctx, first.RefreshToken)
	if !errors.Is(accessErr, ErrTokenExpired) || !errors.Is(refreshErr, ErrTokenExpired) {
		t.Errorf("the session's tokens give %v and %v, want ErrTokenExpired", accessErr, refreshErr)
	}
	must(restarted.Authenticate(ctx, "Bearer "+other.Token))
}

func BenchmarkAuthenticate(b *testing.B) {
	ctx := b.Context()
	s := must(Open(ctx, dbtest.Open(b)))
	user := must(s.CreateUser(ctx, User{Email: "ada@example.com", Authority: SysAdmin}, "a password"))
	for _, header := range []string{"ApiKey " + must(s.IssueAPIKey(ctx, user, "")), "Bearer " + must(s.Login(ctx, user.Email, "a password", "")).Token} {
		b.Run(header[:6], func(b *testing.B) {
			for b.Loop() {
				must(s.Authenticate(ctx, header))
			}
		})
	}
}
