package alarm_test

import (
	stdsql "database/sql"
	"io/fs"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	gormsqlite "github.com/libtnb/sqlite"
	"github.com/pressly/goose/v3"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/sql"
)

// olderDatabase has the schema from before alarms could be assigned.
func olderDatabase(t *testing.T) (dbtest.Place, *stdsql.DB) {
	place, driver, dialect, folder := string(dbtest.New(t)), gormsqlite.DriverName, goose.DialectSQLite3, "sqlite"
	if !filepath.IsAbs(place) {
		// The database comes migrated, so this takes an empty schema in it.
		address := must(url.Parse(place))
		parameters := address.Query()
		parameters.Set("search_path", "older")
		address.RawQuery = parameters.Encode()
		place, driver, dialect, folder = address.String(), "pgx", goose.DialectPostgres, "postgres"
	}
	pool := must(stdsql.Open(driver, place))
	t.Cleanup(func() { _ = pool.Close() })
	if dialect == goose.DialectPostgres {
		must(pool.ExecContext(t.Context(), "CREATE SCHEMA older"))
	}
	must(must(goose.NewProvider(dialect, pool, must(fs.Sub(sql.Migrations, folder)), goose.WithTableName("schema_version"))).UpTo(t.Context(), 7))
	return dbtest.Place(place), pool
}

func TestAlarmsSurviveTheMigration(t *testing.T) {
	place, pool := olderDatabase(t)
	tenant, customer, device := uuid.New(), uuid.New(), uuid.New()
	for _, old := range [][]any{
		{1, "Jam", customer, `{"propagateToOwner":true,"propagateToTenant":false}`},
		{2, "Overheat", uuid.Nil, `{"propagateToOwner":true,"propagateToTenant":true}`},
		{3, "Slip", uuid.Nil, `{"propagateToOwner":false,"propagateToTenant":false}`},
	} {
		must(pool.ExecContext(t.Context(), `INSERT INTO alarm VALUES ($5, $1, $6, $3, 'DEVICE', $7, $2, 'MAJOR', TRUE, FALSE,
			10, 20, 30, 0, '{"data":"at 80.1"}', $4, 'abc', '', $7, 3)`, append(old, uuid.New(), tenant, device)...))
	}
	s := &site{t: t, stores: platformtest.Foundation(t), admin: auth.Internal(tenant)}
	s.stores.DB = place.Open(t)
	s.Platform = platformtest.Open(t, s.stores)

	s.expectUnder(device, "Jam", "Overheat", "Slip")
	s.expectUnder(customer, "Jam")
	s.expectUnder(tenant, "Overheat")
	got := must(s.Alarms.Clear(t.Context(), s.admin, s.list(s.admin, alarm.Filter{})[0].ID.ID))
	if got.Status != "CLEARED_ACK" || got.EndTs != 20 || string(got.Details) != `{"data":"at 80.1"}` || got.TraceID != "abc" || got.AssigneeID != nil {
		t.Errorf("the alarm is %+v", got)
	}
}
