package mongoarchive

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
)

// The server's error codes.
const (
	codeBadValue     = 2
	codeUnauthorized = 13
)

// serverError says in a line what the driver says in a page.
type serverError struct {
	hosts string
	err   error
}

func (e *serverError) Error() string { return "MongoDB at " + e.hosts + ": " + describe(e.err) }
func (e *serverError) Unwrap() error { return e.err }

// exchange gives some commands a deadline, and their error the server's name.
func (s *Store) exchange(ctx context.Context, commands func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return &serverError{s.hosts, err}
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	if err := commands(ctx); err != nil {
		return &serverError{s.hosts, err}
	}
	return nil
}

func describe(err error) string {
	const reach = " (check that it runs, its address, and whether it wants tls=true)"
	selection, unselected := errors.AsType[topology.ServerSelectionError](err)
	for _, server := range selection.Desc.Servers {
		if server.LastError != nil {
			return describe(server.LastError)
		}
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate.Error() + " (name its authority with tlsCAFile=, and use a host name that is in the certificate)"
	}
	network, unreachable := errors.AsType[*net.OpError](err)
	_, broken := errors.AsType[topology.ConnectionError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled.Error()
	case strings.Contains(err.Error(), "AuthenticationFailed"):
		return "the login failed (check the user, the password and authSource in the URL)"
	case hasCode(err, codeUnauthorized):
		return "not authorized (log in as a user with the role readWrite on the database)"
	case unselected:
		return "no primary answers" + reach
	case mongo.IsTimeout(err):
		return "no answer in time" + reach
	case unreachable:
		return network.Err.Error() + reach
	case broken, mongo.IsNetworkError(err):
		return "the connection was closed" + reach
	default:
		return fmt.Sprintf("%.200s", err)
	}
}

func hasCode(err error, code int) bool {
	refusal, ok := errors.AsType[mongo.ServerError](err)
	return ok && refusal.HasErrorCode(code)
}
