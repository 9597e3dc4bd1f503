package bulk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

const (
	// maxErrors and maxNotes bound an answer, whatever the file.
	maxErrors = 10_000
	maxNotes  = 20
	// previewRows is how many rows a dry run shows, and previewValues how much of each.
	previewRows   = 5
	previewValues = 10
)

// Options say how a file is imported.
type Options struct {
	Sheet sheet.Options
	// TextColumns hold text, even where it looks like a number.
	TextColumns []string
	// DryRun checks and counts, but stores nothing.
	DryRun bool
}

// Result tells what became of the rows of a file.
type Result struct {
	Imported int      `json:"imported" doc:"Rows that were stored, or in a dry run would be."`
	Created  int      `json:"created" doc:"Those of them that made a new device or asset."`
	Points   int      `json:"points" doc:"Values of time series in them."`
	Failed   int      `json:"failed" doc:"Rows that were left out."`
	Errors   []Remark `json:"errors,omitempty" doc:"Why, for up to 10,000 of them."`
	Notes    []Remark `json:"notes,omitempty" doc:"What was imported, but may be a mistake."`
	Preview  []Remark `json:"preview,omitempty" doc:"In a dry run, how the first rows were read."`
	Stopped  string   `json:"stopped,omitempty" doc:"Why the rest of the file was not read, if it was not."`
}

// Remark is about one line of a file.
type Remark struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// rowFault tells an error that is one row's from one that any row would meet.
func rowFault(err error) bool {
	_, forCaller := errors.AsType[*model.CallerError](err)
	return forCaller
}

func (r *Result) fail(line int, fault error) {
	if r.Failed++; len(r.Errors) < maxErrors {
		forCaller, _ := errors.AsType[*model.CallerError](fault)
		r.Errors = append(r.Errors, Remark{line, forCaller.Message})
	}
}

func (r *Result) note(line int, format string, args ...any) {
	if len(r.Notes) < maxNotes {
		r.Notes = append(r.Notes, Remark{line, fmt.Sprintf(format, args...)})
	}
}

// preview tells text from other values by its quotes.
func (r *Result) preview(line int, subject string, values []model.Datum) {
	shown := []string{subject}
	for _, datum := range values[:min(len(values), previewValues)] {
		format := "%s=%.80s"
		if datum.Value.Kind() == model.KindString {
			format = "%s=%.80q"
		}
		shown = append(shown, fmt.Sprintf(format, datum.Key, datum.Value))
	}
	if len(values) > previewValues {
		shown = append(shown, "...")
	}
	r.Preview = append(r.Preview, Remark{line, strings.Join(shown, " ")})
}

// rowImporter collects rows, and stores them in batches.
type rowImporter interface {
	// add gives the row's fault, if it has one.
	add(row sheet.Row) error
	full() bool
	// flush stores the rows, and notes in the result which of them failed.
	flush() error
}

// importRows takes the rest of a table.
func (r *Result) importRows(table *sheet.Reader, importer rowImporter) error {
	for r.Stopped == "" {
		row, err := table.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = r.importRow(row, importer)
		}
		if rowFault(err) {
			r.Stopped = err.Error()
		} else if err != nil {
			return err
		}
	}
	err := importer.flush()
	slices.SortStableFunc(r.Errors, func(a, b Remark) int { return cmp.Compare(a.Line, b.Line) })
	return err
}

func (r *Result) importRow(row sheet.Row, importer rowImporter) error {
	err := row.Fault
	if err == nil {
		err = importer.add(row)
	}
	switch {
	case errors.Is(err, sheet.ErrNoZone): // the other rows would only say the same
		return model.Invalidf("line %d: %v", row.Line, err)
	case rowFault(err):
		r.fail(row.Line, err)
		return nil
	case err == nil && importer.full():
		return importer.flush()
	}
	return err
}
