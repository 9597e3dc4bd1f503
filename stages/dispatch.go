package stages

import (
	"context"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/report"
)

// Dispatch is n7: it hands the commands that follow alarm changes to the outbox.
type Dispatch struct {
	Actions interface {
		Commands(event model.AlarmEvent, cause action.Cause) (commands []outbox.Command, notes []string)
	}
	Outbox interface {
		Add(tx *db.Tx, commands []outbox.Command) error
	}
}

// Run implements Stage.
func (s Dispatch) Run(_ context.Context, batch *Batch) error {
	var commands []outbox.Command
	batch.Each(func(r *report.Report) {
		if len(r.Events) > 0 {
			commands = append(commands, s.commandsOf(r, batch.Again)...)
		}
	})
	if batch.Commands += len(commands); len(commands) > 0 {
		batch.Changes = append(batch.Changes, func(tx *db.Tx) error { return s.Outbox.Add(tx, commands) })
	}
	return nil
}

func (s Dispatch) commandsOf(r *report.Report, replayed bool) (commands []outbox.Command) {
	cause := action.Cause{Trace: r.Raw.Trace, Device: r.Device, Sender: r.Raw.Sender, Pace: r.Profile.Pipeline.Limit(), Readings: r.Readings, Requested: replayed, Untraced: r.StandIn}
	for _, event := range r.Events {
		made, problems := s.Actions.Commands(event, cause)
		for i := range made {
			if made[i].State != outbox.Failed {
				r.Note("queued %q", made[i].Name)
			}
		}
		for _, problem := range problems {
			r.Note("%s", problem)
			r.Outcome.Status = report.Failed
		}
		commands = append(commands, made...)
	}
	return commands
}
