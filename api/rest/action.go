package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/outbox"
)

func (s *server) actionRoutes() {
	handle(s, post("/api/action", tenantAdmins, "Create an action, or replace the one with its id"), s.saveAction)
	handle(s, get("/api/action/{id}", tenantAdmins, "Read an action"), s.getAction)
	handle(s, del("/api/action/{id}", tenantAdmins, "Delete an action"), s.deleteAction)
	handle(s, get("/api/actions", tenantAdmins, "List actions"), s.listActions)
	handle(s, get("/api/commands", tenantAdmins, "List commands and their states"), s.listCommands)
}

func (s *server) saveAction(ctx context.Context, in *struct{ Body action.Action }) (action.Action, error) {
	return s.Actions.Save(ctx, callerOf(ctx), in.Body)
}

func (s *server) getAction(ctx context.Context, in *IDPath) (action.Action, error) {
	return s.Actions.Get(ctx, callerOf(ctx), in.ID)
}

func (s *server) deleteAction(ctx context.Context, in *IDPath) (none, error) {
	return none{}, s.Actions.Delete(ctx, callerOf(ctx), in.ID)
}

func (s *server) listActions(ctx context.Context, in *PageQuery) (db.Page[action.Action], error) {
	return s.Actions.List(ctx, callerOf(ctx), in.link())
}

type commandQuery struct {
	PageQuery
	DeviceID uuid.UUID    `query:"deviceId" doc:"Only commands that this device's reports caused."`
	State    outbox.State `query:"state" doc:"QUEUED, SENDING, SENT, SKIPPED, EXPIRED, FAILED or UNKNOWN."`
}

func (s *server) listCommands(ctx context.Context, in *commandQuery) (db.Page[outbox.Command], error) {
	filter := outbox.Filter{TenantID: callerOf(ctx).TenantID, DeviceID: in.DeviceID, State: in.State}
	return s.Outbox.List(ctx, filter, in.link())
}
