package cmd

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/app"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/source"
	"github.com/millrace/millrace/tracelog"
)

// maxReportBytes is the most that --max-report-bytes can be: the limit of any HTTP body.
const maxReportBytes = 16 << 20

const limits = "Limits"

// config is the settings of serve.
type config struct {
	data, http, mqtt string
	demo             bool
	app.Settings
}

func serveFlags() []cli.Flag {
	defaults := model.DefaultLimits
	return []cli.Flag{
		&cli.StringFlag{Name: "config", Sources: variable("config"), Usage: "a YAML `FILE` whose keys are these flags, ports and brokers"},
		dataFlag(),
		&cli.StringFlag{Name: "http", Sources: variable("http"), Value: "127.0.0.1:8080", Usage: "the `ADDRESS` of the REST API"},
		&cli.StringFlag{Name: "mqtt", Sources: variable("mqtt"), Value: "127.0.0.1:1883", Usage: "the `ADDRESS` that devices publish to"},
		&cli.BoolFlag{Name: "demo", Sources: variable("demo"), Usage: "run a simulated plant, in a tenant of its own"},
		durationFlag("archive-every", "", 10*time.Minute, "time between archive runs"),
		durationFlag("trace-age", limits, 7*24*time.Hour, "how long traces are kept; those of failures, four times as long"),
		limitFlag("trace-megabytes", 4096, 1<<30, "how much space traces may take"),
		limitFlag("max-report-bytes", defaults.ReportBytes, maxReportBytes, "size of one report"),
		limitFlag("max-nesting", defaults.Nesting, 1000, "levels of JSON in a report"),
		limitFlag("max-key-bytes", defaults.KeyBytes, 4096, "length of a key"),
		limitFlag("max-device-keys", defaults.KeysPerDevice, 10_000_000, "different keys of one device"),
	}
}

func durationFlag(name, category string, value time.Duration, usage string) cli.Flag {
	return &cli.DurationFlag{
		Name: name, Sources: variable(name), Category: category, Value: value, Usage: usage,
		Validator: func(duration time.Duration) error {
			if duration <= 0 {
				return errors.New("it must be longer than zero, such as 10m")
			}
			return nil
		},
	}
}

func limitFlag(name string, value, most int, usage string) cli.Flag {
	return &cli.IntFlag{
		Name: name, Sources: variable(name), Category: limits, Value: value, Usage: usage, Config: cli.IntegerConfig{Base: 10},
		Validator: func(count int) error {
			if count < 1 || count > most {
				return fmt.Errorf("it must be from 1 to %d", most)
			}
			return nil
		},
	}
}

// readConfig takes each setting from its flag, else its variable, else the file.
func readConfig(command *cli.Command) (config, error) {
	var declared declarations
	path := command.String("config")
	if path != "" {
		var err error
		if declared, err = applyFile(command, path); err != nil {
			return config{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	ports, err := fieldbus.New(declared.Ports)
	if err = errors.Join(err, source.Validate(declared.Brokers)); err != nil {
		return config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config{
		data: command.String("data"), http: command.String("http"), mqtt: command.String("mqtt"), demo: command.Bool("demo"),
		Settings: app.Settings{
			ArchiveEvery: command.Duration("archive-every"), Ports: ports, Brokers: declared.Brokers,
			KeepTraces: tracelog.Retention{Age: command.Duration("trace-age"), Bytes: int64(command.Int("trace-megabytes")) << 20},
			Limits: model.Limits{
				ReportBytes: command.Int("max-report-bytes"), Nesting: command.Int("max-nesting"),
				KeyBytes: command.Int("max-key-bytes"), KeysPerDevice: command.Int("max-device-keys"),
			},
		},
	}, nil
}
