package cmd

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/app"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/latest/redislatest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/rpc"
	"github.com/millrace/millrace/internal/series/influxseries"
	"github.com/millrace/millrace/internal/source"
	"github.com/millrace/millrace/tracelog"
)

// maxReportBytes is the most that --max-report-bytes can be: the limit of any HTTP body.
const maxReportBytes = 16 << 20

// The categories of flags.
const (
	limits  = "Limits"
	servers = "Servers, in place of the embedded stores"
)

// config is the settings of serve.
type config struct {
	data            string
	demo            bool
	changeStores    bool
	postgres, mongo string
	influx          influxseries.Options
	redis           redislatest.Options
	declaredPorts   []fieldbus.PortConfig
	network
	app.Settings
}

func serveFlags() []cli.Flag {
	defaults := model.DefaultLimits
	return append([]cli.Flag{
		&cli.StringFlag{Name: "config", Sources: variable("config"), Usage: "a YAML `FILE` whose keys are these flags, ports and brokers"},
		dataFlag(),
		httpFlag(),
		&cli.StringFlag{Name: "mqtt", Sources: variable("mqtt"), Value: "127.0.0.1:1883", Usage: "the `ADDRESS` that devices publish to"},
		&cli.BoolFlag{Name: "demo", Sources: variable("demo"), Usage: "run a simulated plant, in a tenant of its own"},
		durationFlag("archive-every", "", 10*time.Minute, "time between archive runs"),
		callOrderFlag(),
		&cli.StringFlag{Name: "log-format", Sources: variable("log-format"), Value: "text", Usage: "text or json"},
		&cli.StringFlag{Name: "log-level", Sources: variable("log-level"), Value: "info", Usage: "debug, info, warn or error"},
		serverFlag("postgres", "", "PostgreSQL's `URL`, for entities, switches and traces"),
		serverFlag("influx", "", "InfluxDB's `URL`, for the time series"),
		serverFlag("influx-token", "", "its token; on 1.x, user:password"),
		serverFlag("influx-org", "", "its organization; not for 1.x"),
		serverFlag("influx-bucket", "millrace", "its bucket; on 1.x, the database"),
		serverFlag("redis", "", "Redis's `URL`, for the latest values"),
		serverFlag("mongo", "", "MongoDB's `URL`, for the archive"),
		serverFlag("tls-ca", "", "a PEM `FILE` of the authorities to trust for InfluxDB and Redis"),
		&cli.BoolFlag{
			Name: changeStoresFlag, Sources: variable(changeStoresFlag), Category: servers,
			Usage: "start although the data so far is in other stores, and will not be shown",
		},
		durationFlag("trace-age", limits, 7*24*time.Hour, "how long traces are kept; those of failures, four times as long"),
		limitFlag("trace-megabytes", 4096, 1<<30, "how much space traces may take"),
		limitFlag("max-report-bytes", defaults.ReportBytes, maxReportBytes, "size of one report"),
		limitFlag("max-nesting", defaults.Nesting, 1000, "levels of JSON in a report"),
		limitFlag("max-key-bytes", defaults.KeyBytes, 4096, "length of a key"),
		limitFlag("max-device-keys", defaults.KeysPerDevice, 10_000_000, "different keys of one device"),
	}, networkFlags()...)
}

func httpFlag() cli.Flag {
	return &cli.StringFlag{Name: "http", Sources: variable("http"), Value: "127.0.0.1:8080", Usage: "the `ADDRESS` of the REST API"}
}

func callOrderFlag() cli.Flag {
	orders := []string{rpc.Burst, rpc.OnAck, rpc.OnResponse}
	choices := strings.Join(orders, ", ")
	return &cli.StringFlag{
		Name: "rpc-order", Sources: variable("rpc-order"), Value: rpc.Burst, Usage: "the `ORDER` in which a device's pending calls go out: " + choices,
		Validator: func(order string) error {
			if !slices.Contains(orders, order) {
				return errors.New("it must be one of " + choices)
			}
			return nil
		},
	}
}

// serverFlag hides a value that is empty by default: help would show that of its variable, with any password.
func serverFlag(name, value, usage string) cli.Flag {
	return &cli.StringFlag{
		Name: name, Sources: variable(name), Category: servers, Value: value, HideDefault: value == "", Usage: usage, Config: cli.StringConfig{TrimSpace: true},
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
		Validator: fromOneTo(most),
	}
}

func fromOneTo(most int) func(int) error {
	return func(count int) error {
		if count < 1 || count > most {
			return fmt.Errorf("it must be from 1 to %d", most)
		}
		return nil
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
	trusted, err := readAuthorities(command.String("tls-ca"))
	if err != nil {
		return config{}, fmt.Errorf("--tls-ca: %w", err)
	}
	reached, err := readNetwork(command)
	if err != nil {
		return config{}, err
	}
	return config{
		postgres: command.String("postgres"), mongo: command.String("mongo"), changeStores: command.Bool(changeStoresFlag),
		redis: redislatest.Options{URL: command.String("redis"), TLS: trusted},
		influx: influxseries.Options{
			URL: command.String("influx"), Token: command.String("influx-token"),
			Org: command.String("influx-org"), Bucket: command.String("influx-bucket"), TLS: trusted,
		},
		declaredPorts: declared.Ports,
		data:          command.String("data"), network: reached, demo: command.Bool("demo"),
		Settings: app.Settings{
			ArchiveEvery: command.Duration("archive-every"), Ports: ports, Brokers: declared.Brokers, CallOrder: command.String("rpc-order"),
			KeepTraces: tracelog.Retention{Age: command.Duration("trace-age"), Bytes: int64(command.Int("trace-megabytes")) << 20},
			Limits: model.Limits{
				ReportBytes: command.Int("max-report-bytes"), Nesting: command.Int("max-nesting"),
				KeyBytes: command.Int("max-key-bytes"), KeysPerDevice: command.Int("max-device-keys"),
			},
		},
	}, setUpLogging(command.String("log-format"), command.String("log-level"))
}

// readAuthorities gives nil, which trusts the system's, for no path.
func readAuthorities(path string) (trusted *tls.Config, err error) {
	if path == "" {
		return nil, nil
	}
	certificates, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if trusted = (&tls.Config{RootCAs: x509.NewCertPool()}); !trusted.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return trusted, nil
}

func setUpLogging(format, level string) error {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return fmt.Errorf("log-level is %q: use debug, info, warn or error", level)
	}
	switch options := (&slog.HandlerOptions{Level: least}); format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return fmt.Errorf("log-format is %q: use text or json", format)
	}
	return nil
}
