package sqlite_test

import (
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/internal/db/dbtest"
)

func TestContract(t *testing.T) {
	dbtest.Run(t, func(t *testing.T) dbtest.Place { return dbtest.Place(filepath.Join(t.TempDir(), "odd name?#%.db")) })
}
