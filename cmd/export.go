package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/sheet"
)

// exportParameters are the query parameters of the flags.
var exportParameters = map[string]string{
	"device": "name", "entity-type": "entityType", "id": "entityId", "type": "type", "key": "key",
	"agg": "agg", "interval": "interval", "time-zone": "timeZone", "format": "format", "semicolons": "semicolons",
}

func exportCommands() []*cli.Command {
	common := func() []cli.Flag {
		return append([]cli.Flag{
			&cli.StringFlag{Name: "type", Usage: "only those of this `PROFILE`"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "the `FILE` to write, in place of standard output"},
			&cli.BoolFlag{Name: "semicolons", Usage: "write CSV with semicolons and decimal commas"},
		}, serverFlags()...)
	}
	return []*cli.Command{{
		Name: "telemetry", Usage: "Write history, raw or aggregated", DisableSliceFlagSeparator: true, Action: exportHistory,
		Flags: append([]cli.Flag{
			&cli.StringSliceFlag{Name: "device", Aliases: []string{"name"}, Usage: "the `NAME` of a device, or of another entity; without any, all of them"},
			&cli.StringSliceFlag{Name: "id", Usage: "an entity's `ID`, in place of its name"},
			&cli.StringFlag{Name: "entity-type", Value: "DEVICE", Usage: "the entities' `TYPE`, such as ASSET"},
			&cli.StringSliceFlag{Name: "key", Usage: "a `KEY`; without any, all of them"},
			&cli.StringFlag{Name: "from", Usage: "the first `TIME`, such as 2026-01-31 or \"2026-01-31 08:00\""},
			&cli.StringFlag{Name: "to", Usage: "the `TIME` before which to end"},
			&cli.StringFlag{Name: "time-zone", Value: "UTC", Usage: "the `ZONE` of --from, --to, the intervals and the times written"},
			&cli.StringFlag{Name: "agg", Usage: "the `FUNCTION` over each interval: min, max, avg, sum or count"},
			&cli.StringFlag{Name: "interval", Usage: "day, week, month, or a `LENGTH` such as 15m"},
			&cli.StringFlag{Name: "format", Usage: "the `FORMAT`, if the file's name does not tell: csv, jsonl or parquet"},
		}, common()...),
	}, {
		Name: "devices", Usage: "Write the devices and their access tokens as CSV", Flags: common(),
		Action: func(ctx context.Context, command *cli.Command) error {
			return download(ctx, command, queryOf(command, exportParameters))
		},
	}}
}

func exportHistory(ctx context.Context, command *cli.Command) error {
	query := queryOf(command, exportParameters)
	if ending := strings.ToLower(filepath.Ext(command.String("output"))); !command.IsSet("format") && slices.Contains([]string{".jsonl", ".parquet"}, ending) {
		query.Set("format", ending[1:])
	}
	zone, err := sheet.ParseZone(command.String("time-zone"))
	if err != nil {
		return err
	}
	for flag, parameter := range map[string]string{"from": "startTs", "to": "endTs"} {
		if !command.IsSet(flag) {
			continue
		}
		moment, err := sheet.ParseTime(command.String(flag), zone)
		if err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
		query.Set(parameter, strconv.FormatInt(moment.UnixMilli(), 10))
	}
	return download(ctx, command, query)
}

func download(ctx context.Context, command *cli.Command, query url.Values) error {
	if command.Args().Present() {
		return fmt.Errorf("%q is no flag: name the file with --output", command.Args().First())
	}
	server, err := newClient(command)
	if err != nil {
		return err
	}
	route, path := "/api/export/"+command.Name+"?"+query.Encode(), command.String("output")
	if path == "" || path == "-" {
		return server.Download(ctx, route, command.Root().Writer)
	}
	meter := &meteredWriter{progress: newProgress(command)}
	defer meter.progress.clear()
	return writeWhole(path, func(file io.Writer) error { return server.Download(ctx, route, io.MultiWriter(file, meter)) })
}

// writeWhole gives a file its name only once it is complete. Only its owner may read it, as it may hold tokens.
func writeWhole(path string, write func(io.Writer) error) error {
	if ending := strings.ToLower(filepath.Ext(path)); slices.Contains([]string{".xlsx", ".xls", ".ods"}, ending) {
		return fmt.Errorf("%s files are not written: end the name in .csv, which spreadsheets open", ending)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one, or leave out --output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// meteredWriter shows how much it has been given.
type meteredWriter struct {
	progress *progress
	bytes    int64
}

func (m *meteredWriter) Write(data []byte) (int, error) {
	m.bytes += int64(len(data))
	m.progress.show("%d MB written", m.bytes/1e6)
	return len(data), nil
}
