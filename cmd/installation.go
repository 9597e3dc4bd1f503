package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/archive/mongoarchive"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/durable"
)

// The data folder and the database belong together, and both hold the installation's id.
// The database also says where the series and the archive are. So a start
// that would not find the data is refused, and never shows an empty system.
const (
	installationFile = "installation"
	idFact           = "id"
	embedded         = "the data folder"
	changeStoresFlag = "change-stores"
)

// folderRecord is the content of installationFile: an id, a space and the kind of database.
type folderRecord struct{ id, database string }

func readFolderRecord(settings config) (record folderRecord, err error) {
	text, err := os.ReadFile(settings.in(installationFile))
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	record.id, record.database, _ = strings.Cut(strings.TrimSpace(string(text)), " ")
	return record, err
}

func (c *config) databaseKind() string {
	if c.postgres == "" {
		return "SQLite"
	}
	return "PostgreSQL"
}

// checkDatabaseKind runs before a database is created.
func checkDatabaseKind(settings config, hasReports bool) error {
	record, err := readFolderRecord(settings)
	if err != nil || record.id == "" || record.database == settings.databaseKind() || settings.changeStores && !hasReports {
		return err
	}
	fix := map[string]string{"SQLite": "leave out --postgres", "PostgreSQL": "give --postgres"}[record.database]
	return fmt.Errorf("%s keeps its users, devices and traces in %s, not in %s: %s, or begin anew with another --data",
		settings.data, record.database, settings.databaseKind(), fix)
}

// places says where the settings put the series and the archive, by flag. A server may move to another address.
func (c *config) places() (map[string]string, error) {
	places := map[string]string{"influx": embedded, "mongo": embedded}
	if c.influx.URL != "" {
		places["influx"] = "the InfluxDB bucket " + c.influx.Bucket
	}
	if c.mongo == "" {
		return places, nil
	}
	archive, err := mongoarchive.Open(c.mongo)
	if err != nil {
		return nil, err
	}
	places["mongo"] = "the MongoDB database " + archive.Database()
	return places, archive.Close()
}

var placeHolds = map[string]string{"influx": "readings", "mongo": "archived reports"}

func readFacts(reader *gorm.DB) (map[string]string, error) {
	var rows []struct{ Name, Value string }
	if err := reader.Table("installation").Find(&rows).Error; err != nil {
		return nil, fmt.Errorf("read the installation's facts: %w", err)
	}
	facts := map[string]string{}
	for _, row := range rows {
		facts[row.Name] = row.Value
	}
	return facts, nil
}

// movedPlaces has an error for each store that is not where the facts say.
func movedPlaces(facts, places map[string]string) (moved error) {
	for _, flag := range slices.Sorted(maps.Keys(places)) {
		if was := facts[flag]; was != "" && was != places[flag] {
			moved = errors.Join(moved, fmt.Errorf("the %s so far are in %s, but these settings (--%s) use %s: set that back, or give --%s once to go on without them",
				placeHolds[flag], was, flag, places[flag], changeStoresFlag))
		}
	}
	return moved
}

func (s *stores) hasReports() bool {
	for lane := range s.Journal.Lanes() {
		if _, head := s.Journal.Bounds(lane); head > 0 {
			return true
		}
	}
	return false
}

// checkInstallation refuses stores that do not hold the installation's data, and records those that it accepts.
func (s *stores) checkInstallation(ctx context.Context) error {
	record, err := readFolderRecord(s.config)
	if err != nil {
		return err
	}
	places, err := s.config.places()
	if err != nil {
		return err
	}
	facts, err := readFacts(s.DB.Read(ctx))
	if err != nil {
		return err
	}
	adopted := facts[idFact] != "" && facts[idFact] != record.id
	if err := s.checkID(facts[idFact], record.id); err != nil {
		return err
	}
	if moved := movedPlaces(facts, places); moved != nil && (s.hasReports() || adopted) {
		if !s.config.changeStores {
			return moved
		}
		slog.Warn("going on with other stores; what the old ones hold is not shown", "series", places["influx"], "archive", places["mongo"])
	}
	if places[idFact] = cmp.Or(facts[idFact], record.id); places[idFact] == "" {
		places[idFact] = uuid.NewString()
	}
	return s.recordInstallation(ctx, places, adopted)
}

func (s *stores) checkID(inDatabase, inFolder string) error {
	switch kind := s.config.databaseKind(); {
	case inDatabase == inFolder:
		return nil
	case s.hasReports():
		return fmt.Errorf("this %s database is not the one that %s was used with: give that one, or begin anew with another --data", kind, s.config.data)
	case inDatabase != "" && !s.config.changeStores:
		return fmt.Errorf("this %s database was used with another data folder, whose journal may hold reports that are not stored yet: "+
			"give that folder as --data or, if it is lost, give --%s once", kind, changeStoresFlag)
	default:
		return nil
	}
}

// recordInstallation writes the folder's record first: a crash between the two then leaves a database with no id, which the next start takes.
func (s *stores) recordInstallation(ctx context.Context, facts map[string]string, adopted bool) error {
	if adopted {
		// Those positions are of the lost journal.
		if err := s.DB.Write(ctx, func(tx *db.Tx) error { return tx.Exec("DELETE FROM wf_cursor").Error }); err != nil {
			return err
		}
	}
	if record, _ := readFolderRecord(s.config); record != (folderRecord{facts[idFact], s.config.databaseKind()}) {
		if err := durable.WriteFile(s.config.in(installationFile), facts[idFact]+" "+s.config.databaseKind()+"\n"); err != nil {
			return err
		}
	}
	return s.DB.Write(ctx, func(tx *db.Tx) error {
		for name, value := range facts {
			if err := tx.Exec("INSERT INTO installation VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value", name, value).Error; err != nil {
				return err
			}
		}
		return nil
	})
}
