package rest

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/bulk"
	"github.com/millrace/millrace/internal/sheet"
)

func (s *server) bulkRoutes() {
	for noun, entityType := range map[string]string{"device": auth.TypeDevice, "asset": auth.TypeAsset} {
		handle(s, post("/api/"+noun+"/bulk_import", tenantAdmins, "Import "+noun+"s from CSV, by the position of its columns"),
			func(ctx context.Context, in *struct{ Body bulkImportRequest }) (bulkImportResult, error) {
				result, err := s.Bulk.ImportMapped(ctx, callerOf(ctx), entityType, in.Body.File, in.Body.Mapping)
				return toBulkImportResult(result), err
			})
		handle(s, post("/api/import/"+noun+"s", tenantAdmins, "Import "+noun+"s from CSV, by the names of its columns"),
			func(ctx context.Context, in *importEntitiesInput) (bulk.Result, error) {
				options, err := in.options("", "")
				if err != nil {
					return bulk.Result{}, err
				}
				return s.Bulk.ImportEntities(ctx, callerOf(ctx), entityType, bytes.NewReader(in.RawBody), options)
			})
	}
	handle(s, post("/api/import/telemetry", tenantAdmins, "Import history from CSV"), s.importHistory)
	s.exportRoutes()
}

type bulkImportRequest struct {
	File    string       `json:"file" required:"true" doc:"The text of the CSV file."`
	Mapping bulk.Mapping `json:"mapping" required:"true"`
}

type bulkImportResult struct {
	Created    int      `json:"created"`
	Updated    int      `json:"updated"`
	Errors     int      `json:"errors"`
	ErrorsList []string `json:"errorsList"`
}

func toBulkImportResult(result bulk.Result) bulkImportResult {
	answer := bulkImportResult{Created: result.Created, Updated: max(0, result.Imported-result.Created), Errors: result.Failed, ErrorsList: []string{}}
	for _, failure := range result.Errors {
		answer.ErrorsList = append(answer.ErrorsList, fmt.Sprintf("Line %d: %s", failure.Line, failure.Message))
	}
	if result.Stopped != "" {
		answer.Errors, answer.ErrorsList = answer.Errors+1, append(answer.ErrorsList, "Stopped at "+result.Stopped)
	}
	return answer
}

// KnownParameters has the input that embeds it refuse other query parameters: a misspelt dryRun or filter must not pass.
type KnownParameters struct{}

// Resolve implements huma.Resolver.
func (*KnownParameters) Resolve(ctx huma.Context) (faults []error) {
	target := ctx.URL()
	for name := range target.Query() {
		if !slices.ContainsFunc(ctx.Operation().Parameters, func(known *huma.Param) bool { return known.Name == name }) {
			faults = append(faults, &huma.ErrorDetail{Location: "query." + name, Message: "unknown query parameter"})
		}
	}
	return faults
}

// ImportQuery is what every import by the names of columns takes.
type ImportQuery struct {
	KnownParameters
	DryRun     bool     `query:"dryRun" doc:"Check and count, but store nothing."`
	Separator  string   `query:"separator" doc:"comma, semicolon, tab or bar. Default: as the header shows."`
	Decimal    string   `query:"decimal" doc:"point or comma, for numbers such as 1,234."`
	Text       []string `query:"text,explode" doc:"A column whose cells are text, even where they look like numbers. It can be repeated."`
	LineOffset int      `query:"lineOffset" minimum:"0" doc:"Added to line numbers, if the body is a piece of a larger file."`
}

func (q ImportQuery) options(dateOrder, zone string) (bulk.Options, error) {
	notation, err := sheet.ParseOptions(q.Separator, q.Decimal, dateOrder, zone)
	notation.LineOffset = q.LineOffset
	return bulk.Options{Sheet: notation, TextColumns: q.Text, DryRun: q.DryRun}, err
}

type importEntitiesInput struct {
	ImportQuery
	RawBody []byte `contentType:"text/csv"`
}

type importHistoryInput struct {
	ImportQuery
	Device    string `query:"device" doc:"The device of a file that has no column for it."`
	DateOrder string `query:"dateOrder" doc:"dmy, mdy or ymd, for dates such as 01/02/2026."`
	TimeZone  string `query:"timeZone" doc:"Zone of times without an offset, such as Europe/Berlin."`
	RawBody   []byte `contentType:"text/csv"`
}

func (s *server) importHistory(ctx context.Context, in *importHistoryInput) (bulk.Result, error) {
	options, err := in.options(in.DateOrder, in.TimeZone)
	if err != nil {
		return bulk.Result{}, err
	}
	return s.Bulk.ImportHistory(ctx, callerOf(ctx), bytes.NewReader(in.RawBody), in.Device, options)
}
