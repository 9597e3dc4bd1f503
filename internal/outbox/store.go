package outbox

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	unfinished = "finished_time = 0"

	// The count wraps from the largest int32 to 1.
	nextRequestID = `INSERT INTO command_target (kind, target, last_request_id) VALUES (?, ?, 1)
		ON CONFLICT (kind, target) DO UPDATE SET last_request_id = command_target.last_request_id % 2147483647 + 1
		RETURNING last_request_id`

	updateProgress = "UPDATE command SET state = ?, attempts = ?, error = ?, finished_time = ? WHERE id = ?"
)

var listing = db.Listing{Sort: map[string]string{"createdTime": "created_time"}, Search: []string{"name", "target"}}

// ByTrace lists the commands that one report caused, in the order they were made.
func (o *Outbox) ByTrace(ctx context.Context, traceID string) ([]Command, error) {
	var commands []Command
	if err := o.database.Read(ctx).Where("trace_id = ?", traceID).Order("seq").Find(&commands).Error; err != nil {
		return nil, fmt.Errorf("read commands of trace %s: %w", traceID, err)
	}
	return commands, nil
}

// Filter picks a tenant's commands. Its other fields apply unless they are zero.
type Filter struct {
	TenantID uuid.UUID
	DeviceID uuid.UUID
	State    State
}

// List reads a page of commands, by default in the order they were made.
func (o *Outbox) List(ctx context.Context, filter Filter, link db.PageLink) (db.Page[Command], error) {
	if filter.State != "" && !slices.Contains(states, filter.State) {
		return db.Page[Command]{}, model.Invalidf("state %.64q is not one of %s", filter.State, states)
	}
	query := o.database.Read(ctx).Where("tenant_id = ?", filter.TenantID).Where(&Command{DeviceID: filter.DeviceID, State: filter.State})
	return db.Paginate[Command](query, link, listing)
}

// DeleteOfTenant removes the records of a tenant that is being deleted. A command that is already queued, such as a siren's "off", still goes.
func DeleteOfTenant(tx *db.Tx, tenant uuid.UUID) error {
	return tx.Exec("DELETE FROM command WHERE tenant_id = ?", tenant).Error
}

func (o *Outbox) insert(tx *db.Tx, command *Command) (err error) {
	if command.ID, err = uuid.NewV7(); err != nil {
		return err
	}
	if !command.finished() {
		command.State = Queued
		if command.RequestID, err = o.requestID(tx, command); err != nil {
			return err
		}
	}
	return tx.Create(command).Error
}

func (o *Outbox) requestID(tx *db.Tx, command *Command) (id int32, err error) {
	if counter := o.counters[command.Kind]; counter != nil {
		return counter(tx, command.DeviceID)
	}
	err = tx.Raw(nextRequestID, command.Kind, command.Target).Scan(&id).Error
	return id, err
}

// recoverUnfinished ends the commands that a crash caught in Sending, and returns those still queued.
func (o *Outbox) recoverUnfinished(ctx context.Context) (waiting []*Command, err error) {
	err = o.database.Write(ctx, func(tx *db.Tx) error {
		interrupted := Command{Error: "the server stopped after it began to send this command, which is unsafe to repeat"}
		interrupted.finish(Unknown)
		return tx.Where(unfinished).Where("state = ?", Sending).Updates(&interrupted).Error
	})
	if err != nil {
		return nil, err
	}
	err = o.database.Read(ctx).Where(unfinished).Order("seq").Find(&waiting).Error
	return waiting, err
}

// record stores the commands' progress. It waits out a database that is down,
// and so fails only when ctx ends.
func (o *Outbox) record(ctx context.Context, commands ...*Command) error {
	if len(commands) == 0 {
		return nil
	}
	for failures := 0; ; failures++ {
		err := o.database.WriteBehind(ctx, func(tx *db.Tx) error { return update(tx, commands) })
		if err == nil {
			return nil
		}
		if failures == 0 {
			slog.Error("cannot record a command's progress; its target waits", "target", commands[0].Target, "error", err)
		}
		select {
		case <-time.After(backoff(failures)):
		case <-ctx.Done():
			return err
		}
	}
}

func update(tx *db.Tx, commands []*Command) error {
	for _, c := range commands {
		if _, err := tx.Run(updateProgress, string(c.State), int64(c.Attempts), c.Error, c.FinishedTime, c.ID.String()); err != nil {
			return fmt.Errorf("update command %s: %w", c.ID, err)
		}
	}
	return nil
}
