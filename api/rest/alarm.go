package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

func (s *server) alarmRoutes() {
	handle(s, post("/api/alarm", tenantUsers, "Raise or update an alarm"), s.saveAlarm)
	handle(s, get("/api/alarm/{id}", tenantUsers, "Read an alarm"), withAlarm(s.Alarms.Get))
	handle(s, get("/api/alarm/info/{id}", tenantUsers, "Read an alarm with the names of its originator and assignee"), withAlarm(s.Alarms.Get))
	handle(s, del("/api/alarm/{id}", tenantUsers, "Delete an alarm"), s.deleteAlarm)
	handle(s, post("/api/alarm/{id}/ack", tenantUsers, "Acknowledge an alarm"), withAlarm(s.Alarms.Acknowledge))
	handle(s, post("/api/alarm/{id}/clear", tenantUsers, "Clear an alarm"), withAlarm(s.Alarms.Clear))
	handle(s, post("/api/alarm/{id}/assign/{userId}", tenantUsers, "Assign an alarm to a user"), s.assignAlarm)
	handle(s, del("/api/alarm/{id}/assign", tenantUsers, "Take an alarm from its assignee"), withAlarm(s.Alarms.Unassign))
	handle(s, post("/api/alarm/{id}/comment", tenantUsers, "Add or edit a comment on an alarm"), s.saveAlarmComment)
	handle(s, get("/api/alarm/{id}/comment", tenantUsers, "List an alarm's comments"), s.listAlarmComments)
	handle(s, del("/api/alarm/{id}/comment/{commentId}", tenantUsers, "Delete a comment on an alarm"), s.deleteAlarmComment)
	s.alarmListRoutes()
}

func withAlarm(call func(context.Context, auth.Caller, uuid.UUID) (alarm.Info, error)) func(context.Context, *IDPath) (alarm.Info, error) {
	return func(ctx context.Context, in *IDPath) (alarm.Info, error) { return call(ctx, callerOf(ctx), in.ID) }
}

func (s *server) saveAlarm(ctx context.Context, in *struct{ Body alarm.Alarm }) (alarm.Info, error) {
	return s.Alarms.Save(ctx, callerOf(ctx), in.Body)
}

func (s *server) deleteAlarm(ctx context.Context, in *IDPath) (bool, error) {
	return true, s.Alarms.Delete(ctx, callerOf(ctx), in.ID)
}

type assignAlarmInput struct {
	IDPath
	UserID uuid.UUID `path:"userId"`
}

func (s *server) assignAlarm(ctx context.Context, in *assignAlarmInput) (alarm.Info, error) {
	return s.Alarms.Assign(ctx, callerOf(ctx), in.ID, in.UserID)
}

type saveAlarmCommentInput struct {
	IDPath
	Body alarm.Comment
}

func (s *server) saveAlarmComment(ctx context.Context, in *saveAlarmCommentInput) (alarm.Comment, error) {
	return s.Alarms.SaveComment(ctx, callerOf(ctx), in.ID, in.Body)
}

type listAlarmCommentsInput struct {
	IDPath
	PageQuery
}

func (s *server) listAlarmComments(ctx context.Context, in *listAlarmCommentsInput) (db.Page[alarm.Comment], error) {
	return s.Alarms.Comments(ctx, callerOf(ctx), in.ID, in.link())
}

type deleteAlarmCommentInput struct {
	IDPath
	CommentID uuid.UUID `path:"commentId"`
}

func (s *server) deleteAlarmComment(ctx context.Context, in *deleteAlarmCommentInput) (none, error) {
	return none{}, s.Alarms.DeleteComment(ctx, callerOf(ctx), in.ID, in.CommentID)
}
