package postgres

import (
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	gormpostgres "gorm.io/driver/postgres"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// PostgreSQL's error codes.
const (
	codeBadCharacter = "22021"
	codeLockTimeout  = "55P03"
)

// outageCodes begin the codes of a broken connection, a lack of disk, memory or connections, a shutdown and a failing disk.
var outageCodes = []string{"08", "53", "57P", "58"}

var brokenConnection = []error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed}

// remedies go by the code with which a login is refused.
var remedies = map[string]string{
	"28P01": "check the user and the password in the URL",
	"28000": "check the user and sslmode in the URL, and the server's pg_hba.conf",
	"3D000": "create it with CREATE DATABASE, owned by this user",
	"53300": "raise max_connections",
}

// outage is a db.ErrUnavailable.
type outage struct{ error }

func (o outage) Unwrap() []error { return []error{db.ErrUnavailable, o.error} }

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func (s *server) named(err error) error { return fmt.Errorf("%s: %w", s, err) }

// translate gives an error of the driver the kind that the services know it by.
func (s *server) translate(err error) error {
	switch {
	case err == nil, errors.Is(err, db.ErrUnavailable), errors.Is(err, context.Canceled):
		return err
	case isOutage(err):
		return s.unavailable(err)
	case codeOf(err) == codeBadCharacter:
		return model.Invalidf("text must be UTF-8, without NUL")
	}
	return gormpostgres.Dialector{}.Translate(err)
}

func isOutage(err error) bool {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[net.Error](err) // which a timeout also is
	return connecting || network ||
		slices.ContainsFunc(brokenConnection, func(broken error) bool { return errors.Is(err, broken) }) ||
		slices.ContainsFunc(outageCodes, func(code string) bool { return strings.HasPrefix(codeOf(err), code) })
}

func (s *server) unavailable(err error) error { return outage{s.named(explain(err))} }

// explain cuts the driver's account of every attempt down to the cause, and adds the remedy.
func explain(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		if remedy := remedies[refusal.Code]; remedy != "" {
			return fmt.Errorf("%s: %s", refusal.Message, remedy)
		}
		return refusal
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: give the certificate of its authority as sslrootcert in the URL, and the host as its certificate has it", untrusted)
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return fmt.Errorf("no answer in time: %w", context.DeadlineExceeded)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%w: check that the server runs and listens there", failed.Err)
	}
	if connecting, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		first, _, _ := strings.Cut(connecting.Unwrap().Error(), "\n")
		return errors.New(first)
	}
	return err
}
