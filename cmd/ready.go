package cmd

import (
	"context"
	"fmt"
	"net"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/client"
	"github.com/millrace/millrace/internal/health"
)

// readyCommand is the health check of an image that has no curl.
func readyCommand() *cli.Command {
	return &cli.Command{
		Name: "ready", Usage: "Succeed if the server on this machine takes reports", Flags: []cli.Flag{httpFlag()},
		Action: func(ctx context.Context, command *cli.Command) error {
			address, err := net.ResolveTCPAddr("tcp", command.String("http"))
			if err != nil {
				return fmt.Errorf("--http: %w", err)
			}
			ctx, cancel := context.WithTimeout(ctx, health.Timeout)
			defer cancel()
			return client.New("http://"+reachable(address), "").Get(ctx, "/readyz", nil)
		},
	}
}
