package source

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"gorm.io/gorm/clause"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

const (
	saveEvery = 2 * time.Second
	// idleSaveEvery bounds how much of the journal a start reads for a silent broker.
	idleSaveEvery = time.Minute
	// saveTimeout also bounds how long the last save can hold up a shutdown.
	saveTimeout = 5 * time.Second
	// clockSlack allows for a clock that is set back. Reading too much of the journal does no harm.
	clockSlack = time.Second
	rowsAtOnce = 50
	// rowsPerSave keeps a save short, however much has waited for it.
	rowsPerSave = 20_000
)

type brokerSession struct {
	Broker     string   `gorm:"primaryKey"`
	Filters    []string `gorm:"serializer:json"`
	NotedUntil int64
}

type brokerMessage struct {
	Broker                 string `gorm:"primaryKey"`
	Subject                int64  `gorm:"primaryKey;autoIncrement:false"`
	LastHash, RetainedHash int64
}

// load reads what was saved, and then what the journal has taken since.
func (m *memory) load(ctx context.Context) error {
	session, rows := brokerSession{Filters: []string{}}, []brokerMessage{}
	err := m.db.Read(ctx).Where("broker = ?", m.broker).Find(&session).Error
	if err == nil {
		err = m.db.Read(ctx).Where("broker = ?", m.broker).Limit(maxSubjects).Find(&rows).Error
	}
	if err != nil {
		return fmt.Errorf("read what is known of the broker: %w", err)
	}
	m.filters, m.notedUntil = session.Filters, session.NotedUntil
	for _, row := range rows {
		m.subjects[row.Subject] = hashes{row.LastHash, row.RetainedHash}
	}
	if session.Broker == "" {
		return m.save(ctx) // a new broker has nothing in the journal up to now
	}
	return m.relay.Journaled(session.NotedUntil-int64(clockSlack), func(raw *report.Raw) {
		if raw.Refusal == "" {
			m.note(raw.Topic, payload.Part{Code: raw.Code, Payload: raw.Payload}, false)
		}
	})
}

// keepSaved saves now and then, and once more when ctx ends.
func (m *memory) keepSaved(ctx context.Context, log *slog.Logger) {
	logFailure := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		select {
		case <-time.After(saveEvery):
		case <-ctx.Done():
		}
		if err := m.save(context.WithoutCancel(ctx)); err != nil {
			logFailure.Do(func() {
				log.Warn("cannot save which messages of a broker are known; the journal stands in", "error", err)
			})
		}
	}
}

// changes is what one save writes.
type changes struct {
	session   brokerSession
	rows      []brokerMessage
	forgotten []int64
	commit    *journal.Commit
}

func (m *memory) save(ctx context.Context) (err error) {
	c, due := m.takeChanges()
	if !due {
		return nil
	}
	// A hash that outlived its message would keep the message out for good.
	if c.commit != nil {
		err = c.commit.Err()
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, saveTimeout)
		defer cancel()
		err = m.db.WriteBehind(ctx, c.write)
	}
	if err != nil {
		m.putBack(c)
		return fmt.Errorf("save what is known of the broker: %w", err)
	}
	m.notedUntil = c.session.NotedUntil
	return nil
}

func (m *memory) takeChanges() (c changes, due bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	due = len(m.unsaved) > 0 || m.filtersUnsaved || time.Since(time.Unix(0, m.notedUntil)) > idleSaveEvery
	c = changes{session: brokerSession{m.broker, m.filters, time.Now().UnixNano()}, commit: m.commit}
	m.filtersUnsaved = false
	for subject := range m.unsaved {
		if len(c.rows)+len(c.forgotten) == rowsPerSave {
			c.session.NotedUntil = m.notedUntil
			break
		}
		delete(m.unsaved, subject)
		if noted, kept := m.subjects[subject]; kept {
			c.rows = append(c.rows, brokerMessage{m.broker, subject, noted.last, noted.retained})
		} else {
			c.forgotten = append(c.forgotten, subject)
		}
	}
	return c, due
}

func (m *memory) putBack(c changes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.filtersUnsaved = true
	for _, row := range c.rows {
		m.unsaved[row.Subject] = struct{}{}
	}
	for _, subject := range c.forgotten {
		m.unsaved[subject] = struct{}{}
	}
}

func (c changes) write(tx *db.Tx) error {
	upsert := clause.OnConflict{UpdateAll: true}
	for rows := range slices.Chunk(c.rows, rowsAtOnce) {
		if err := tx.Clauses(upsert).Create(rows).Error; err != nil {
			return err
		}
	}
	for subjects := range slices.Chunk(c.forgotten, rowsAtOnce) {
		if err := tx.Where("broker = ? AND subject IN ?", c.session.Broker, subjects).Delete(&brokerMessage{}).Error; err != nil {
			return err
		}
	}
	return tx.Clauses(upsert).Create(&c.session).Error
}
