package cmd

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/bench"
)

// benchParts each print a table of figures against their targets.
func benchParts() []*cli.Command {
	devices := func(value int) cli.Flag { return sizeFlag("devices", value, "devices") }
	rate := func() cli.Flag { return sizeFlag("rate", 10_000, "reports a second that arrive meanwhile") }
	return []*cli.Command{
		benchPart("queries", "Fill a tenant that has no devices, and time REST queries during ingest",
			func(ctx context.Context, c *cli.Command, on bench.Subject) (bench.Figures, error) {
				return on.Queries(ctx, bench.QuerySizes{
					Devices: c.Int("devices"), Points: c.Int("points"), LongSeries: c.Int("long-series"), Rate: c.Int("rate"), Calls: c.Int("calls"),
				})
			},
			devices(100_000), sizeFlag("points", 100_000_000, "points of history in all"),
			sizeFlag("long-series", 1_000_000, "points of the key that is aggregated"), rate(), sizeFlag("calls", 300, "calls of each kind")),
		benchPart("connections", "Weigh idle connections, cut them all, and time their return",
			func(ctx context.Context, c *cli.Command, on bench.Subject) (bench.Figures, error) {
				return on.Connections(ctx, c.Int("devices"), c.Duration("idle"))
			},
			devices(15_000), &cli.DurationFlag{Name: "idle", Value: 10 * time.Second, Usage: "how long they idle before they are weighed"}),
		benchPart("rpc", "Time two-way calls through REST to an MQTT device during ingest",
			func(ctx context.Context, c *cli.Command, on bench.Subject) (bench.Figures, error) {
				return on.Calls(ctx, c.Int("devices"), c.Int("rate"), c.Int("calls"))
			},
			devices(bench.DefaultDevices), rate(), sizeFlag("calls", 2000, "calls")),
		benchPart("batches", "Compare the points a second of a gateway's batches and of single devices",
			func(ctx context.Context, c *cli.Command, on bench.Subject) (bench.Figures, error) {
				return on.Batches(ctx, c.Int("devices"), c.Int("reports"), c.Int("batch"))
			},
			devices(bench.DefaultDevices), sizeFlag("reports", 1_000_000, "reports each way"), sizeFlag("batch", 100, "devices in a message, with a report each")),
	}
}

func benchPart(name, usage string, run func(context.Context, *cli.Command, bench.Subject) (bench.Figures, error), flags ...cli.Flag) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, Flags: flags,
		Description: "A wrong answer fails the run; a missed target only shows in the table. Devices and reports stay on the server.",
		Action: func(ctx context.Context, command *cli.Command) error {
			api, err := newClient(command)
			if err != nil {
				return err
			}
			figures, err := run(ctx, command, bench.Subject{API: api, MQTT: command.String("mqtt"), Progress: command.Root().ErrWriter})
			if err != nil {
				return err
			}
			_, err = io.WriteString(command.Root().Writer, figures.String())
			return err
		},
	}
}

func sizeFlag(name string, value int, usage string) cli.Flag {
	return &cli.IntFlag{Name: name, Value: value, Usage: usage, Config: cli.IntegerConfig{Base: 10}, Validator: fromOneTo(math.MaxInt32)}
}
