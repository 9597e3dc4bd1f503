package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/archive/mongoarchive"
	"github.com/millrace/millrace/internal/db/postgres"
	"github.com/millrace/millrace/internal/durable"
	"github.com/millrace/millrace/internal/health"
	"github.com/millrace/millrace/internal/latest/redislatest"
	"github.com/millrace/millrace/internal/rpc"
	"github.com/millrace/millrace/internal/series/influxseries"
	"github.com/millrace/millrace/internal/source"
)

// minFreeBytes is about what a busy plant's journal and traces take in an hour.
const minFreeBytes = 1 << 30

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "Check the configuration, the listeners, servers, serial ports and the disk", Flags: serveFlags(),
		Description: "Give it the settings of serve. The server may be running. It fails if a check does.",
		Action: func(ctx context.Context, command *cli.Command) error {
			settings, err := readConfig(command)
			if err != nil {
				return err
			}
			return diagnose(ctx, settings.checks(), command.Root().Writer)
		},
	}
}

// diagnose runs the checks side by side, so that servers that hang cost one timeout.
func diagnose(ctx context.Context, checks []health.Server, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, health.Timeout)
	defer cancel()
	details, errs := make([]string, len(checks)), make([]error, len(checks))
	var checking sync.WaitGroup
	for i, check := range checks {
		checking.Go(func() { details[i], errs[i] = check.Check(ctx) })
	}
	checking.Wait()
	failed := 0
	for i, check := range checks {
		verdict := "ok"
		if errs[i] != nil {
			verdict, details[i] = "FAIL", strings.ReplaceAll(errs[i].Error(), "\n", "; ")
			failed++
		}
		fmt.Fprintf(out, "%-4s  %-14s  %s\n", verdict, check.Name, details[i])
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d checks failed", failed, len(checks))
	}
	return nil
}

func (c *config) checks() (checks []health.Server) {
	add := func(wanted bool, name string, check func(context.Context) (string, error)) {
		if wanted {
			checks = append(checks, health.Server{Name: name, Check: check})
		}
	}
	add(true, "configuration", func(context.Context) (string, error) { return "every setting is known and valid", nil })
	add(true, "disk", c.checkDisk)
	add(true, "stores", c.checkStores)
	checks = append(checks, c.network.checks(c.serverIsRunning())...)
	add(c.CallOrder != rpc.Burst, "rpc-order", func(context.Context) (string, error) { return c.CallOrder, nil })
	add(c.postgres != "", "postgres", func(ctx context.Context) (string, error) { return postgres.Check(ctx, c.postgres) })
	add(c.influx.URL != "", "influx", func(ctx context.Context) (string, error) { return checkOnce(ctx, influxseries.Open, c.influx) })
	add(c.redis.URL != "", "redis", func(ctx context.Context) (string, error) {
		return checkOnce(ctx, func(options redislatest.Options) (*redislatest.Store, error) { return redislatest.Open(options, nil) }, c.redis)
	})
	add(c.mongo != "", "mongo", func(ctx context.Context) (string, error) { return checkOnce(ctx, mongoarchive.Open, c.mongo) })
	for _, broker := range c.Brokers {
		add(true, "broker "+broker.Name, func(ctx context.Context) (string, error) { return source.Check(ctx, broker) })
	}
	for _, port := range c.declaredPorts {
		add(true, "port "+port.Name, func(context.Context) (string, error) { return port.Check() })
	}
	return checks
}

type checkable interface {
	io.Closer
	Check(context.Context) (string, error)
}

func checkOnce[O any, S checkable](ctx context.Context, open func(O) (S, error), options O) (string, error) {
	store, err := open(options)
	if err != nil {
		return "", err
	}
	defer store.Close()
	return store.Check(ctx)
}

func (c *config) serverIsRunning() bool {
	lock := flock.New(c.in(lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	return errors.Join(err, lock.Close()) == nil && !free
}

// checkDisk tries the data folder or, before the first start, the folder in which it will be made.
func (c *config) checkDisk(ctx context.Context) (string, error) {
	folder := c.data
	for _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) && folder != filepath.Dir(folder); _, err = os.Stat(folder) {
		folder = filepath.Dir(folder)
	}
	probe, began := filepath.Join(folder, fmt.Sprintf(".millrace-doctor-%d", os.Getpid())), time.Now()
	defer os.Remove(probe)
	if err := durable.WriteFile(probe, "probe"); err != nil {
		return "", fmt.Errorf("cannot write in %s: give this user the folder, or choose another --data: %w", folder, errors.Unwrap(err))
	}
	took := time.Since(began)
	usage, err := disk.UsageWithContext(ctx, folder)
	if err != nil {
		return "", err
	}
	if usage.Free < minFreeBytes {
		return "", fmt.Errorf("%s has only %d MiB free: make room, lower --trace-megabytes, or move --data", folder, usage.Free>>20)
	}
	return fmt.Sprintf("%s has %.1f GiB free; a synced write took %v", folder, float64(usage.Free)/(1<<30), took.Round(10*time.Microsecond)), nil
}

// checkStores tells whether serve would find the data where the settings say.
func (c *config) checkStores(ctx context.Context) (string, error) {
	record, err := readFolderRecord(*c)
	if err != nil || record.id == "" {
		return c.data + " has not been used yet", err
	}
	database, err := openUsedDatabase(ctx, *c)
	if err != nil {
		return "", err
	}
	defer database.Close()
	facts, err := readFacts(database.Read(ctx))
	if err != nil {
		return "", err
	}
	if facts[idFact] != record.id {
		return "", fmt.Errorf("this %s database is not the one that %s was used with", c.databaseKind(), c.data)
	}
	places, err := c.places()
	if err != nil {
		return "", err
	}
	return "the same as at the last start", movedPlaces(facts, places)
}
