// Package demo simulates a small plant. It uses only the public interfaces, as
// any user's program would: REST to set itself up, and MQTT to report.
package demo

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/client"
)

// Config says where the server is.
type Config struct {
	// HTTP is the base URL of the REST API.
	HTTP string
	// MQTT is host:port.
	MQTT string
	// APIKey belongs to an administrator of the demo's own tenant.
	APIKey string
}

// Run creates what is missing of the plant, and runs it until ctx ends. It then returns nil.
func Run(ctx context.Context, config Config) error {
	tokens, err := provision(ctx, client.New(config.HTTP, config.APIKey))
	if err != nil {
		return unlessEnded(ctx, fmt.Errorf("set up the demo: %w", err))
	}
	conveyor := newBelt()
	running, runCtx := errgroup.WithContext(ctx)
	for _, s := range []station{
		{token: tokens[gatewayName], profile: fibreProfile, code: fibreName, read: (&fibre{belt: conveyor}).read},
		{token: tokens[beltName], profile: beltProfile, code: beltName, read: conveyor.read, obey: conveyor.obey},
		{token: tokens[ambientName], profile: ambientProfile, code: ambientName, read: (&ambient{}).read},
	} {
		running.Go(func() error { return s.run(runCtx, config.MQTT) })
	}
	return unlessEnded(ctx, running.Wait())
}

func unlessEnded(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
