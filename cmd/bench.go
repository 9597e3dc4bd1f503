package cmd

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/bench"
)

func benchCommand() *cli.Command {
	return &cli.Command{
		Name:  "bench",
		Usage: "Load a running server with MQTT reports and time them until they are stored",
		Description: "Creates a profile with an alarm rule, an action and devices, all named millrace-bench, or reuses them.\n" +
			"They and their reports stay on the server. Fails if an acknowledged report is not stored.",
		Flags:  append(serverFlags(), benchFlags()...),
		Action: runBench, Commands: benchParts(),
	}
}

func benchFlags() []cli.Flag {
	const peer = "Another broker"
	return []cli.Flag{
		&cli.StringFlag{Name: "mqtt", Value: "127.0.0.1:1883", Usage: "the server's MQTT `ADDRESS`"},
		&cli.IntFlag{Name: "devices", Local: true, Value: bench.DefaultDevices, Usage: "devices, each with its own connection"},
		&cli.BoolFlag{Name: "gateway", Local: true, Usage: "carry all devices on one gateway connection"},
		&cli.IntFlag{
			Name: "in-flight", Local: true, Usage: "unacknowledged reports on a connection",
			DefaultText: fmt.Sprintf("%d, or %d with --gateway", bench.DefaultInFlight, bench.DefaultGatewayInFlight),
		},
		&cli.DurationFlag{Name: "duration", Local: true, Usage: "how long to publish", DefaultText: bench.DefaultDuration.String()},
		&cli.Int64Flag{Name: "reports", Local: true, Usage: "how many reports to publish, in place of --duration", HideDefault: true},
		&cli.IntFlag{Name: "rate", Local: true, Usage: "reports a second in all; also times alarms", DefaultText: "as fast as possible"},
		&cli.BoolFlag{Name: "json", Local: true, Usage: "print the result as JSON"},

		&cli.BoolFlag{Name: "outside", Local: true, Category: peer, Usage: "--mqtt is a broker that takes anonymous clients, and to which the server subscribes"},
		&cli.BoolFlag{Name: "plain", Local: true, Category: peer, Usage: "--mqtt is any broker that takes anonymous clients"},
		&cli.StringFlag{Name: "influx", Local: true, Category: peer, Usage: "wait until the InfluxDB 1.x at `URL` holds every report"},
		&cli.StringFlag{Name: "influx-database", Local: true, Category: peer, Value: "telegraf", Usage: "its database"},
		&cli.StringFlag{Name: "influx-measurement", Local: true, Category: peer, Value: "mqtt_consumer", Usage: "its measurement"},
		&cli.Int32SliceFlag{Name: "pid", Local: true, Category: peer, Usage: "local processes whose CPU and memory to report"},
	}
}

func runBench(ctx context.Context, command *cli.Command) (err error) {
	if command.Args().Present() {
		return fmt.Errorf("bench has no part %q; see millrace bench --help", command.Args().First())
	}
	options := bench.Options{
		MQTT: command.String("mqtt"), Outside: command.Bool("outside"), PIDs: command.Int32Slice("pid"),
		Devices: command.Int("devices"), InFlight: command.Int("in-flight"), Gateway: command.Bool("gateway"),
		Reports: command.Int64("reports"), Duration: command.Duration("duration"), Rate: command.Int("rate"),
		Influx: bench.Influx{
			URL:      command.String("influx"),
			Database: command.String("influx-database"), Measurement: command.String("influx-measurement"),
		},
	}
	if !command.Bool("plain") {
		if options.API, err = newClient(command); err != nil {
			return err
		}
	}
	progress, out := command.Root().ErrWriter, command.Root().Writer
	if !command.Bool("json") {
		_, err = bench.Run(ctx, options, progress, out)
		return err
	}
	result, err := bench.Run(ctx, options, progress, io.Discard)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(result)
}
