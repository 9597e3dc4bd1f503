package app

import (
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/outbox"
)

// followDeletions deletes what hangs on a tenant outside ThingsBoard's model.
func (a *App) followDeletions(tx *db.Tx, change entity.Change) error {
	if change.New != nil || change.Subject.Type != auth.TypeTenant {
		return nil
	}
	if err := a.Actions.DeleteOfTenant(tx, change.Subject.ID); err != nil {
		return err
	}
	return outbox.DeleteOfTenant(tx, change.Subject.ID)
}
