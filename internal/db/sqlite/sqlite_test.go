package sqlite_test

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/db/sqlite"
)

func withTable(t *testing.T) db.DB {
	database := dbtest.Open(t)
	err := database.Write(t.Context(), func(tx *db.Tx) error {
		return tx.Exec("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT)").Error
	})
	if err != nil {
		t.Fatal(err)
	}
	return database
}

func count(t *testing.T, database db.DB) (n int64) {
	if err := database.Read(t.Context()).Table("item").Count(&n).Error; err != nil {
		t.Fatal(err)
	}
	return n
}

func TestFailedChangeTakesNoOtherWithIt(t *testing.T) {
	database := withTable(t)
	refused := errors.New("refused")
	var committed atomic.Int64
	var writers sync.WaitGroup
	for id := range int64(90) {
		writers.Go(func() {
			err := database.WriteBehind(t.Context(), func(tx *db.Tx) error {
				tx.AfterCommit(func() { committed.Add(1) })
				if _, err := tx.Run("INSERT INTO item (id) VALUES (?)", id); err != nil {
					return err
				}
				switch id % 3 {
				case 1:
					return refused
				case 2:
					panic("broken change")
				}
				return nil
			})
			if (err == nil) != (id%3 == 0) {
				t.Errorf("change %d: error %v", id, err)
			}
		})
	}
	writers.Wait()
	if rows := count(t, database); rows != 30 || committed.Load() != 30 {
		t.Errorf("%d rows and %d AfterCommit calls, want 30 of each", rows, committed.Load())
	}
}

func TestInsertRowsOfAnyCount(t *testing.T) {
	database := withTable(t)
	var values []any
	for id := range int64(391) {
		values = append(values, id, "it's ?")
	}
	err := database.Write(t.Context(), func(tx *db.Tx) error { return tx.InsertRows("item", []string{"id", "name"}, values) })
	if rows := count(t, database); err != nil || rows != 391 {
		t.Errorf("InsertRows: %v, %d rows; want 391", err, rows)
	}
}

func TestDuplicateKeyIsRecognised(t *testing.T) {
	err := withTable(t).Write(t.Context(), func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO item (id) VALUES (1), (1)").Error
	})
	if !errors.Is(err, gorm.ErrDuplicatedKey) {
		t.Errorf("error %v, want ErrDuplicatedKey", err)
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd name?#%.db")
	database, err := sqlite.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	err = database.Write(t.Context(), func(tx *db.Tx) error {
		return tx.Exec("INSERT INTO schema_version (version_id, is_applied) VALUES (9999, 1)").Error
	})
	if err := errors.Join(err, database.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := sqlite.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "newer Millrace") {
		t.Errorf("Open: %v, want a refusal", err)
	}
}
