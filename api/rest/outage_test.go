package rest

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// unreachableDB fails its reads while it is down.
type unreachableDB struct {
	db.DB
	down atomic.Bool
}

func (d *unreachableDB) Read(ctx context.Context) *gorm.DB {
	handle := d.DB.Read(ctx)
	if d.down.Load() {
		_ = handle.AddError(db.ErrUnavailable)
	}
	return handle
}

func TestRecentOperatorsReadMetricsWhileTheDatabaseIsDown(t *testing.T) {
	var database unreachableDB
	f := newFixture(t, func(f *fixture) {
		database.DB, f.Metrics = f.db, prometheus.NewRegistry()
		f.Auth = must(auth.Open(t.Context(), &database))
	})
	created := f.operator.send("POST /api/apiKey", "{}").want(200)
	revoked := client{f: f, authorization: "ApiKey " + created.at("value")}
	const metrics = "GET /metrics"
	f.run([]exchange{
		{revoked, metrics, "", 200, ""},
		{f.admin, metrics, "", 403, ""},
		{f.operator, "DELETE /api/apiKey/" + created.at("id.id"), "", 200, ""},
		{f.operator, metrics, "", 200, ""},
	})
	database.down.Store(true)
	f.run([]exchange{
		{f.operator, metrics, "", 200, ""},
		{f.operator, "GET /api/auth/user", "", 503, "database is unavailable"},
		{revoked, metrics, "", 503, ""},
		{f.admin, metrics, "", 503, ""},
		{f.sysAdmin, metrics, "", 503, ""},
	})
}
