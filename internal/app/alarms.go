package app

import (
	"slices"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
)

// followPeople has a person's change start the same actions as a rule's, so that
// a clear turns the siren off. The pipeline dispatches those of rules itself.
func (a *App) followPeople(tx *db.Tx, change alarm.Change) error {
	if change.ByRule {
		return nil
	}
	originator := change.Originator
	cause := action.Cause{
		Device: &model.Device{ID: originator.ID, TenantID: change.Alarm.TenantID, Name: originator.Name},
		Sender: change.Alarm.SenderID, Requested: true, Untraced: true,
	}
	commands, _ := a.Actions.Commands(change.AlarmEvent, cause) // a failed one says why itself
	commands = slices.DeleteFunc(commands, func(command outbox.Command) bool {
		return command.Kind == action.KindRPC && originator.Type != auth.TypeDevice
	})
	return a.Outbox.Add(tx, commands)
}
