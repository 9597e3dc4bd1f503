package bulk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/readings"
	"github.com/millrace/millrace/internal/sheet"
)

const (
	draftBatch = 500
	// writerTurn is how long an import keeps the database's one writer before others get a turn.
	writerTurn = 25 * time.Millisecond
)

var errDryRun = errors.New("a dry run commits nothing")

// Mapping is how ThingsBoard's bulk import describes a file.
type Mapping struct {
	Columns   []Column `json:"columns" required:"true"`
	Delimiter string   `json:"delimiter" doc:"A comma, semicolon, bar or tab. Default: a comma."`
	Header    bool     `json:"header" doc:"Skip the first row."`
	Update    bool     `json:"update" doc:"Write the attributes and telemetry of entities that exist, too."`
}

// EntityHeader is the column by which the header of a list of devices or assets is known.
func EntityHeader(entityType string) sheet.Names { return fieldHeaders(entityType)[columnName] }

// ImportEntities creates or updates a device or an asset for each row. Columns go by their headers.
func (s *Service) ImportEntities(ctx context.Context, caller auth.Caller, entityType string, file io.Reader, options Options) (Result, error) {
	table, err := sheet.Open(file, options.Sheet, EntityHeader(entityType))
	if err != nil {
		return Result{}, err
	}
	columns, err := s.columnsByHeader(entityType, table.Header, options)
	if err != nil {
		return Result{}, err
	}
	importer := entityImporter{service: s, ctx: ctx, caller: caller, entityType: entityType, columns: columns, update: true, dryRun: options.DryRun}
	return importer.run(table)
}

// ImportMapped is ImportEntities with columns that go by their position.
func (s *Service) ImportMapped(ctx context.Context, caller auth.Caller, entityType, file string, mapping Mapping) (Result, error) {
	separator, err := sheet.ParseSeparator(cmp.Or(mapping.Delimiter, ","))
	if err != nil {
		return Result{}, model.Invalidf("mapping.delimiter: %v", err)
	}
	if err := s.checkColumns(mapping.Columns); err != nil {
		return Result{}, err
	}
	table, err := sheet.OpenBare(strings.NewReader(file), sheet.Options{Separator: separator})
	if err == nil && mapping.Header {
		_, err = table.Next()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return Result{}, err
	}
	importer := entityImporter{service: s, ctx: ctx, caller: caller, entityType: entityType, columns: mapping.Columns, update: mapping.Update}
	return importer.run(table)
}

// entityImporter is one import of devices or assets.
type entityImporter struct {
	service        *Service
	ctx            context.Context
	caller         auth.Caller
	entityType     string
	columns        []Column
	update, dryRun bool

	// types has the names of profiles by their folded form.
	types  map[string]string
	cells  cellReader
	drafts []*draft
	result Result
}

// savedRow is a draft once its transaction has taken it.
type savedRow struct {
	line      int
	subject   auth.Subject
	created   bool
	telemetry []model.Datum
}

func (e *entityImporter) run(table *sheet.Reader) (Result, error) {
	if err := e.caller.Check(auth.Create, auth.Subject{Type: e.entityType, TenantID: e.caller.TenantID}); err != nil {
		return Result{}, err
	}
	e.cells = cellReader{}
	err := e.loadTypes()
	if err == nil {
		err = e.result.importRows(table, e)
	}
	return e.result, err
}

func (e *entityImporter) loadTypes() error {
	profiles, err := e.service.profiles(e.ctx, e.caller, e.entityType)
	e.types = map[string]string{}
	for _, profile := range profiles {
		e.types[model.FoldCode(profile.Name)] = profile.Name
	}
	return err
}

// noteTwinType tells, once, of a type that makes a second profile without the rules of the first.
func (e *entityImporter) noteTwinType(d *draft) {
	name := d.fields[columnType]
	if twin, known := e.types[model.FoldCode(name)]; !known {
		e.types[model.FoldCode(name)] = name
	} else if twin != name && twin != "" {
		e.result.note(d.line, "the types %q and %q are two profiles, each with its own rules", twin, name)
		e.types[model.FoldCode(name)] = ""
	}
}

func (e *entityImporter) add(row sheet.Row) error {
	d, err := e.readDraft(row)
	if err != nil {
		return err
	}
	if e.dryRun && len(e.result.Preview) < previewRows {
		fields := fmt.Sprintf("%q type=%q label=%q", d.fields[columnName], d.fields[columnType], d.fields[columnLabel])
		e.result.preview(d.line, fields, slices.Concat(d.values[columnServer], d.values[columnShared], d.values[columnTimeseries]))
	}
	e.noteTwinType(d)
	e.drafts = append(e.drafts, d)
	return nil
}

func (e *entityImporter) full() bool { return len(e.drafts) >= draftBatch }

func (e *entityImporter) flush() error {
	defer func() { e.drafts = e.drafts[:0] }()
	return e.saveAll(e.drafts)
}

// saveAll lets a bad row undo its transaction, and then saves the rows before it again.
// A savepoint could not undo what the row has asked to be done after the commit.
func (e *entityImporter) saveAll(drafts []*draft) error {
	for len(drafts) > 0 {
		saved, err := e.saveSome(drafts)
		done := len(saved)
		if rowFault(err) && done < len(drafts) {
			e.result.fail(drafts[done].line, err)
			err = e.saveAll(drafts[:done])
			done++
		} else if err == nil {
			err = e.conclude(saved)
		}
		if err != nil {
			return fmt.Errorf("import from line %d: %w", drafts[0].line, err)
		}
		drafts = drafts[done:]
	}
	return nil
}

// saveSome takes as many drafts as one turn at the writer allows. If one fails, it gives those before it, undone.
func (e *entityImporter) saveSome(drafts []*draft) (saved []savedRow, _ error) {
	err := e.service.sources.DB.Write(e.ctx, func(tx *db.Tx) error {
		saved = nil
		for start := time.Now(); len(saved) == 0 || len(saved) < len(drafts) && time.Since(start) < writerTurn; {
			row, err := e.save(tx, drafts[len(saved)])
			if err != nil {
				return err
			}
			saved = append(saved, row)
		}
		if e.dryRun {
			return errDryRun
		}
		return nil
	})
	if errors.Is(err, errDryRun) {
		return saved, nil
	}
	return saved, err
}

func (e *entityImporter) save(tx *db.Tx, d *draft) (row savedRow, err error) {
	saveEntity := e.service.saveDevice
	if e.entityType == auth.TypeAsset {
		saveEntity = e.service.saveAsset
	}
	row.line = d.line
	if row.subject, row.created, err = saveEntity(tx, e.caller, d); err != nil || !row.created && !e.update {
		return row, err
	}
	row.telemetry = d.values[columnTimeseries]
	if err := e.saveAttributes(tx, row.subject, model.ServerScope, d.values[columnServer]); err != nil {
		return row, err
	}
	return row, e.saveAttributes(tx, row.subject, model.SharedScope, d.values[columnShared])
}

func (e *entityImporter) saveAttributes(tx *db.Tx, subject auth.Subject, scope model.Scope, values []model.Datum) error {
	if len(values) == 0 {
		return nil
	}
	return e.service.sources.Attributes.SaveIn(tx, e.caller, subject, scope, values)
}

// conclude counts committed rows, and stores their telemetry, which is not in the database.
func (e *entityImporter) conclude(saved []savedRow) error {
	now := time.Now()
	var points []readings.Row
	var owners []savedRow
	for _, row := range saved {
		if e.result.Imported++; row.created {
			e.result.Created++
		}
		if len(row.telemetry) > 0 {
			points, owners = append(points, readings.Row{Subject: row.subject, Readings: readingsAt(now, row.telemetry)}), append(owners, row)
		}
	}
	var entries []audit.Entry
	err := e.service.storeReadings(e.ctx, e.caller, points, e.dryRun, func(i int, fault error) {
		if fault != nil {
			e.result.Imported--
			e.result.fail(owners[i].line, model.Invalidf("all but the row's telemetry was saved: %v", fault))
			return
		}
		e.result.Points += len(points[i].Readings)
		entries = append(entries, points[i].Entry(e.caller))
	})
	if err != nil || e.dryRun {
		return err
	}
	return e.service.record(e.ctx, entries...)
}
