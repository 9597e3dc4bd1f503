package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/readings"
	"github.com/millrace/millrace/internal/sheet"
	"github.com/millrace/millrace/internal/telemetry"
)

// pointBatch is how many points share one durable write.
const pointBatch = 20_000

// ImportHistory stores the time series in a file. device names the owner of a file that has no column for that.
// It emits no events: rules are for what happens now.
func (s *Service) ImportHistory(ctx context.Context, caller auth.Caller, file io.Reader, device string, options Options) (Result, error) {
	table, err := sheet.Open(file, options.Sheet, HistoryHeader)
	if err != nil {
		return Result{}, err
	}
	h := &historyImporter{
		service: s, ctx: ctx, caller: caller, header: table.Header, headerLine: table.HeaderLine, device: device, dryRun: options.DryRun,
		quota: s.sources.Telemetry.NewKeyQuota(s.sources.Limits.KeysPerDevice), owners: map[string]*owner{}, cells: cellReader{},
	}
	if h.columns, err = s.findHistoryColumns(table.Header, device, options); err != nil {
		return Result{}, model.Invalidf("line %d: %v", table.HeaderLine, err)
	}
	if device != "" {
		if _, err := h.ownerNamed(device); err != nil {
			return Result{}, err
		}
	}
	for _, name := range h.columns.ignored {
		h.result.note(table.HeaderLine, "the column %.60q is left out, as the file has a key and a value in each row", name)
	}
	err = h.result.importRows(table, h)
	if h.result.Points > 0 && !h.dryRun {
		err = errors.Join(err, s.record(ctx, caller.Did(audit.TimeseriesUpdated, tenantOf(caller), map[string]int{"importedPoints": h.result.Points})))
	}
	return h.result, err
}

// historyImporter is one import of time series.
type historyImporter struct {
	service    *Service
	ctx        context.Context
	caller     auth.Caller
	header     []string
	headerLine int
	columns    historyColumns
	device     string
	dryRun     bool

	quota  *telemetry.KeyQuota
	owners map[string]*owner
	cells  cellReader
	// values are those of the row being read.
	values []model.Datum

	rows   []readings.Row
	lines  []int
	points int
	result Result
}

// owner is a device or an asset that a file names.
type owner struct {
	subject auth.Subject
	keys    telemetry.Keys
}

func (h *historyImporter) add(row sheet.Row) error {
	name := h.device
	if name == "" {
		name = row.Text(h.columns.entity)
	}
	found, err := h.ownerNamed(name)
	if err != nil {
		return err
	}
	moment, err := row.Time(h.columns.time, h.columns.clock)
	if err != nil {
		return err
	}
	if err := h.readValues(row, found); err != nil || len(h.values) == 0 {
		return err
	}
	if h.dryRun && len(h.result.Preview) < previewRows {
		h.result.preview(row.Line, fmt.Sprintf("%q %s", found.subject.Name, moment.UTC().Format(time.RFC3339Nano)), h.values)
	}
	h.rows, h.lines = append(h.rows, readings.Row{Subject: found.subject, Readings: readingsAt(moment, h.values)}), append(h.lines, row.Line)
	h.points += len(h.values)
	return nil
}

func (h *historyImporter) readValues(row sheet.Row, of *owner) error {
	h.values = h.values[:0]
	for _, column := range h.columns.values {
		if row.Empty(column) {
			continue
		}
		key := h.header[column]
		if h.columns.key >= 0 {
			key = row.Text(h.columns.key)
		}
		if err := h.service.sources.Readings.CheckKey(key); err != nil {
			return err
		}
		value, err := h.cells.read(row, column, key, h.columns.asText[column], &h.result)
		if err != nil {
			return err
		}
		if !of.keys.Admit(key) {
			return model.Invalidf("%q would have more than %d keys: delete some, or raise --max-device-keys", of.subject.Name, h.quota.Limit())
		}
		h.values = append(h.values, model.Datum{Key: key, Value: value})
	}
	return nil
}

func (h *historyImporter) ownerNamed(name string) (*owner, error) {
	if found := h.owners[name]; found != nil {
		return found, nil
	}
	subject, err := h.service.named(h.ctx, h.caller, auth.Write, h.columns.entityType, name)
	if err != nil {
		return nil, err
	}
	if len(h.owners) == 0 && h.columns.key < 0 {
		h.noteNearKeys(subject)
	}
	h.owners[name] = &owner{subject, h.quota.Of(h.ctx, subject.ID)}
	return h.owners[name], nil
}

// noteNearKeys finds headers that miss one of an entity's keys only by their letter case.
func (h *historyImporter) noteNearKeys(subject auth.Subject) {
	stored, _ := h.service.sources.Telemetry.Latest(h.ctx, subject.ID) // only a note depends on it
	folded := make(map[string]string, len(stored))
	for key := range stored {
		folded[strings.ToLower(key)] = key
	}
	for _, column := range h.columns.values {
		key := h.header[column]
		if _, known := stored[key]; !known && folded[strings.ToLower(key)] != "" {
			h.result.note(h.headerLine, "%.60q is a new key beside %.60q, as letter case counts in keys", key, folded[strings.ToLower(key)])
		}
	}
}

func (h *historyImporter) full() bool { return h.points >= pointBatch }

func (h *historyImporter) flush() error {
	err := h.service.storeReadings(h.ctx, h.caller, h.rows, h.dryRun, func(i int, fault error) {
		if fault != nil {
			h.result.fail(h.lines[i], fault)
			return
		}
		h.result.Imported++
		h.result.Points += len(h.rows[i].Readings)
	})
	h.rows, h.lines, h.points = h.rows[:0], h.lines[:0], 0
	return err
}
