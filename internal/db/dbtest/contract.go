package dbtest

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
)

// Run checks the promises of db.DB on the empty databases that fresh makes.
func Run(t *testing.T, fresh func(*testing.T) Place) {
	for name, test := range map[string]func(*fixture){
		"FailedChangeTakesNoOtherWithIt": failedChangeTakesNoOtherWithIt,
		"ChangesRunOneAtATime":           changesRunOneAtATime,
		"InsertedRowsComeBack":           insertedRowsComeBack,
		"StatementsSeeBulkWrites":        statementsSeeBulkWrites,
		"DuplicateKeyIsRecognised":       duplicateKeyIsRecognised,
		"ReadSeesCommitsAndCannotWrite":  readSeesCommitsAndCannotWrite,
		"ClosedDatabaseKeepsItsData":     closedDatabaseKeepsItsData,
		"NewerSchemaIsRefused":           newerSchemaIsRefused,
		"NamesAreSortedAndSearchedAlike": namesAreSortedAndSearchedAlike,
		"SchemaIsThatOfSQLite":           schemaIsThatOfSQLite,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, place: fresh(t)}
			f.db = f.place.Open(t)
			test(f)
		})
	}
}

type fixture struct {
	*testing.T
	place Place
	db    db.DB
}

func (f *fixture) write(change db.Change) {
	f.Helper()
	check(f, f.db.Write(f.Context(), change))
}

func (f *fixture) exec(statement string, args ...any) {
	f.Helper()
	f.write(func(tx *db.Tx) error { return tx.Exec(statement, args...).Error })
}

func (f *fixture) expect(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) column(handle *gorm.DB, query string) (values []string) {
	f.Helper()
	if err := handle.Raw(query).Scan(&values).Error; err != nil {
		f.Error(err)
	}
	return values
}

const countCursors = "SELECT count(*) FROM wf_cursor"

func insertCursor(tx *db.Tx, lane int64) error {
	return tx.InsertRows("wf_cursor", []string{"lane", "node_code", "position"}, []any{lane, "n", int64(0)})
}

func failedChangeTakesNoOtherWithIt(f *fixture) {
	f.write(func(tx *db.Tx) error { return insertCursor(tx, -1) })
	refused := errors.New("refused")
	endings := []db.Change{
		func(*db.Tx) error { return nil },
		func(*db.Tx) error { return refused },
		func(tx *db.Tx) error { return tx.RunOnOne(refused, "DELETE FROM wf_cursor WHERE lane = ?", int64(-2)) },
		func(tx *db.Tx) error { return insertCursor(tx, -1) },
		func(*db.Tx) error { panic("broken change") },
	}
	committed := 0
	var writers sync.WaitGroup
	for lane := range 20 * len(endings) {
		writers.Go(func() {
			kind := lane % len(endings)
			err := f.db.WriteBehind(f.Context(), func(tx *db.Tx) error {
				tx.AfterCommit(func() { committed++ })
				return errors.Join(insertCursor(tx, int64(lane)), endings[kind](tx))
			})
			if (err == nil) != (kind == 0) || errors.Is(err, refused) != (kind == 1 || kind == 2) {
				f.Errorf("a change with ending %d: error %v", kind, err)
			}
		})
	}
	writers.Wait()
	f.expect("the AfterCommit calls", committed, 20)
	f.expect("the rows", f.column(f.db.Read(f.Context()), countCursors), []string{"21"})
}

// Every change reads a counter and writes the next value, half of them as another process.
func changesRunOneAtATime(f *fixture) {
	f.write(func(tx *db.Tx) error { return insertCursor(tx, 0) })
	other := f.place.Open(f)
	var seen [2][]int64
	var writers sync.WaitGroup
	for i, write := range slices.Repeat([]func(context.Context, db.Change) error{f.db.Write, other.Write, f.db.WriteBehind, other.WriteBehind}, 15) {
		writers.Go(func() {
			err := write(f.Context(), func(tx *db.Tx) error {
				var position int64
				tx.AfterCommit(func() { seen[i%2] = append(seen[i%2], position) })
				if err := tx.Raw("SELECT position FROM wf_cursor").Scan(&position).Error; err != nil {
					return err
				}
				return tx.RunOnOne(errors.New("overtaken"), "UPDATE wf_cursor SET position = ? WHERE position = ?", position+1, position)
			})
			if err != nil {
				f.Error(err)
			}
		})
	}
	writers.Wait()
	f.expect("the counter", f.column(f.db.Read(f.Context()), "SELECT position FROM wf_cursor"), []string{"60"})
	if !slices.IsSorted(seen[0]) || !slices.IsSorted(seen[1]) {
		f.Errorf("AfterCommit calls came in the order %v", seen)
	}
}

func insertedRowsComeBack(f *fixture) {
	type item struct {
		ID    int64
		Name  *string
		Fine  bool
		Bytes []byte
	}
	f.exec("CREATE TABLE item (id BIGINT PRIMARY KEY, name TEXT, fine BOOLEAN, bytes BYTEA)")
	want := []item{{ID: math.MinInt64, Bytes: []byte{0xff}}}
	values := []any{want[0].ID, nil, false, want[0].Bytes}
	for id := range int64(391) {
		row := item{id << 40, new(strings.Repeat("it's ? \\N\tü\n", int(id))), id%2 == 0, []byte{0, byte(id)}}
		want, values = append(want, row), append(values, row.ID, *row.Name, row.Fine, row.Bytes)
	}
	f.write(func(tx *db.Tx) error { return tx.InsertRows("item", []string{"id", "name", "fine", "bytes"}, values) })
	var got []item
	check(f, f.db.Read(f.Context()).Order("id").Find(&got).Error)
	f.expect("the rows", got, want)
}

func statementsSeeBulkWrites(f *fixture) {
	f.write(func(tx *db.Tx) error {
		first := insertCursor(tx, 1)
		f.expect("what a query sees", f.column(tx.DB, countCursors), []string{"1"})
		second := insertCursor(tx, 2)
		changed, err := tx.Run("UPDATE wf_cursor SET position = ? WHERE node_code = ?", int64(7), "n")
		f.expect("what an update sees", changed, int64(2))
		return errors.Join(first, second, err)
	})
}

func duplicateKeyIsRecognised(f *fixture) {
	err := f.db.Write(f.Context(), func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO wf_cursor VALUES (1, 'n', 1), (1, 'n', 2)").Error
	})
	if !errors.Is(err, gorm.ErrDuplicatedKey) {
		f.Errorf("error %v, want ErrDuplicatedKey", err)
	}
}

func readSeesCommitsAndCannotWrite(f *fixture) {
	f.write(func(tx *db.Tx) error {
		err := tx.Exec("INSERT INTO wf_cursor VALUES (1, 'n', 1)").Error
		f.expect("the rows before the commit", f.column(f.db.Read(f.Context()), countCursors), []string{"0"})
		return err
	})
	if f.db.Read(f.Context()).Exec("DELETE FROM wf_cursor").Error == nil {
		f.Error("a read handle could write")
	}
	f.expect("the rows after it", f.column(f.db.Read(f.Context()), countCursors), []string{"1"})
}

func closedDatabaseKeepsItsData(f *fixture) {
	closed, err := f.place.Connect(f.Context())
	check(f, err)
	check(f, closed.Write(f.Context(), func(tx *db.Tx) error { return insertCursor(tx, 1) }))
	check(f, closed.Close())
	if closed.Write(f.Context(), func(tx *db.Tx) error { return insertCursor(tx, 2) }) == nil {
		f.Error("a closed database took a write")
	}
	f.expect("the rows", f.column(f.place.Open(f).Read(f.Context()), countCursors), []string{"1"})
}

func newerSchemaIsRefused(f *fixture) {
	f.exec("INSERT INTO schema_version (version_id, is_applied) VALUES (9999, TRUE)")
	if _, err := f.place.Connect(f.Context()); err == nil || !strings.Contains(err.Error(), "newer Millrace") {
		f.Errorf("Open: %v, want a refusal", err)
	}
}

func namesAreSortedAndSearchedAlike(f *fixture) {
	type tenant struct{ Title string }
	for _, title := range []string{"mühle 1", "MÜHLE_2", "Mühle 3", "muhle 4"} {
		f.exec("INSERT INTO tenant (id, created_time, version, title) VALUES (?, 1, 1, ?)", title, title)
	}
	listing := db.Listing{Sort: map[string]string{"title": "title"}, Search: []string{"title"}}
	for text, want := range map[string][]tenant{"üHL": {{"MÜHLE_2"}, {"Mühle 3"}, {"mühle 1"}}, "e_": {{"MÜHLE_2"}}} {
		page, err := db.Paginate[tenant](f.db.Read(f.Context()), db.PageLink{PageSize: 9, TextSearch: text, SortProperty: "title"}, listing)
		check(f, err)
		f.expect("the result for "+text, page.Data, want)
	}
}

// schemaQueries list the migrations and the columns of all tables and views, but for PostgreSQL's partitions and last_commit.
var schemaQueries = map[string]string{
	"sqlite": `SELECT m.type || ' ' || m.name || ' ' || c.cid || ' ' || c.name FROM sqlite_schema m, pragma_table_info(m.name) c
		WHERE m.type IN ('table', 'view') AND m.name NOT LIKE 'sqlite%'`,
	"postgres": `SELECT CASE relkind WHEN 'v' THEN 'view ' ELSE 'table ' END || relname || ' ' || attnum - 1 || ' ' || attname
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
		WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'p', 'v') AND NOT relispartition AND relname <> 'last_commit'`,
}

func schemaIsThatOfSQLite(f *fixture) {
	schema := func(database db.DB) []string {
		handle := database.Read(f.Context())
		lines := f.column(handle, schemaQueries[handle.Name()]+" UNION ALL SELECT 'migration ' || version_id FROM schema_version")
		return slices.Sorted(slices.Values(lines))
	}
	got := schema(f.db)
	f.expect("the schema", got, schema(onSQLite(f).Open(f)))
	f.expect("whether it has the views", slices.Contains(got, "view wf_node_log 1 trace_id"), true)
}
