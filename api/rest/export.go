package rest

import (
	"bufio"
	"context"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/bulk"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

const (
	// downloadBuffer is also how far an export gets before a failure can no longer have a status.
	downloadBuffer = 64 << 10
	// downloadPatience is how long a client may read nothing.
	downloadPatience = 5 * time.Minute
	// brokenOff is neither CSV, JSON nor the end of Parquet. It is for clients behind a
	// proxy that speaks HTTP/1.0, where a broken connection looks like the end of the file.
	brokenOff = "\n\"The export failed here, so this file is incomplete.\n"
)

// download is a body that huma lets write itself.
type download = func(huma.Context)

func (s *server) exportRoutes() {
	handle(s, get("/api/export/telemetry", tenantUsers, "Download history as CSV, JSON Lines or Parquet"), s.exportHistory)
	handle(s, get("/api/export/devices", tenantAdmins, "Download the devices and their access tokens as CSV"),
		func(ctx context.Context, in *exportDevicesInput) (download, error) {
			export, err := s.Bulk.ExportDevices(ctx, callerOf(ctx), in.Type, in.Semicolons)
			return downloadOf(export), err
		})
}

type exportDevicesInput struct {
	KnownParameters
	Type       string `query:"type" doc:"Only the devices of this profile."`
	Semicolons bool   `query:"semicolons" doc:"Separate cells by semicolons."`
}

type exportHistoryInput struct {
	KnownParameters
	EntityType string   `query:"entityType" default:"DEVICE"`
	EntityID   []string `query:"entityId,explode" doc:"It can be repeated. Without ids or names: all that you may read."`
	Name       []string `query:"name,explode" doc:"Of a device, an asset or an entity view. It can be repeated."`
	Type       string   `query:"type" doc:"Only the entities of this profile."`
	Keys       []string `query:"keys" doc:"Keys, separated by commas. Default: all that have a latest value."`
	Key        []string `query:"key,explode" doc:"One key, which may hold commas. It can be repeated."`
	StartTs    int64    `query:"startTs" doc:"First Unix millisecond."`
	EndTs      int64    `query:"endTs" default:"9223372036854" doc:"The millisecond after the last."`
	Agg        string   `query:"agg" doc:"MIN, MAX, AVG, SUM or COUNT. Default: raw points."`
	Interval   string   `query:"interval" doc:"day, week, month, or an even part of a day such as 15m."`
	TimeZone   string   `query:"timeZone" default:"UTC" doc:"Zone of the times written, and of the intervals."`
	Format     string   `query:"format" default:"csv" doc:"csv, jsonl or parquet."`
	Semicolons bool     `query:"semicolons" doc:"Write CSV with semicolons and decimal commas."`
}

func (s *server) exportHistory(ctx context.Context, in *exportHistoryInput) (download, error) {
	zone, err := sheet.ParseZone(in.TimeZone)
	if err != nil {
		return nil, err
	}
	selection := bulk.Selection{EntityType: strings.ToUpper(in.EntityType), Names: in.Name, Type: in.Type}
	for _, text := range in.EntityID {
		id, err := uuid.Parse(text)
		if err != nil {
			return nil, model.Invalidf("entityId %.40q is not a UUID: repeat the parameter for each id", text)
		}
		selection.IDs = append(selection.IDs, id)
	}
	export, err := s.Bulk.ExportHistory(ctx, callerOf(ctx), bulk.HistoryRequest{
		Selection: selection, Keys: slices.Concat(in.Keys, in.Key), StartTs: in.StartTs, EndTs: in.EndTs,
		Aggregate: strings.ToUpper(in.Agg), Interval: in.Interval, Zone: zone, Format: strings.ToLower(in.Format), DecimalComma: in.Semicolons,
	})
	return downloadOf(export), err
}

func downloadOf(export bulk.Export) download {
	return func(ctx huma.Context) {
		c := humagin.Unwrap(ctx)
		c.Header("Content-Type", export.ContentType)
		c.Header("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": export.FileName}))
		c.Header("Cache-Control", "no-store")
		out := bufio.NewWriterSize(patientWriter{c}, downloadBuffer)
		err := export.Write(out)
		if err == nil {
			err = out.Flush()
		}
		if err == nil {
			return
		}
		started := c.Writer.Written()
		c.Header("Content-Disposition", "")
		if fail(c, err); started {
			_, _ = c.Writer.WriteString(brokenOff)
			c.Writer.Flush()
			panic(http.ErrAbortHandler)
		}
	}
}

// patientWriter lets a download take any time, as long as it moves.
type patientWriter struct{ c *gin.Context }

func (w patientWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(w.c.Writer).SetWriteDeadline(time.Now().Add(downloadPatience)) // not every writer has one
	return w.c.Writer.Write(data)
}
