package ws

import (
	"errors"
	"log/slog"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

// ThingsBoard's error codes.
const (
	codeInternal       = 1
	codeBadRequest     = 2
	codeUnauthorized   = 3
	codeTooManyUpdates = 34
)

// outcome is part of every reply.
type outcome struct {
	ErrorCode int     `json:"errorCode"`
	ErrorMsg  *string `json:"errorMsg"`
}

// valuesReply answers the commands that name one entity.
type valuesReply struct {
	SubscriptionID integer `json:"subscriptionId"`
	outcome
	// Data holds pairs of a time and a text.
	Data map[string][][2]any `json:"data"`
	// LatestValues holds the newest time of each key.
	LatestValues map[string]int64 `json:"latestValues"`
}

func (h header) values(data []model.Datum) valuesReply {
	reply := valuesReply{SubscriptionID: h.CmdID, Data: map[string][][2]any{}, LatestValues: map[string]int64{}}
	for _, datum := range data {
		var text any
		if datum.Value.Kind() != model.KindNone {
			text = query.Text(datum.Value)
		}
		reply.Data[datum.Key] = append(reply.Data[datum.Key], [2]any{datum.Ts, text})
		reply.LatestValues[datum.Key] = max(datum.Ts, reply.LatestValues[datum.Key])
	}
	return reply
}

// updateTypes has the commands that are answered with a queryReply.
var updateTypes = map[string]string{
	typeEntityData: "ENTITY_DATA", typeEntityCount: "COUNT_DATA",
	typeAlarmData: "ALARM_DATA", typeAlarmCount: "ALARM_COUNT_DATA", typeAlarmStatus: "ALARM_STATUS",
}

// queryReply begins the answer to the other commands.
type queryReply struct {
	CmdID         integer `json:"cmdId"`
	CmdUpdateType string  `json:"cmdUpdateType"`
	outcome
}

func (h header) reply() queryReply {
	return queryReply{CmdID: h.CmdID, CmdUpdateType: updateTypes[h.Type]}
}

// dataReply holds a page, or changes to it.
type dataReply[T any] struct {
	queryReply
	Data            *db.Page[T] `json:"data"`
	Update          []T         `json:"update"`
	AllowedEntities int64       `json:"allowedEntities"`
}

// failure has the shape of the command's replies.
func (h header) failure(code int, message string) any {
	failed := outcome{code, &message}
	if reply := h.reply(); reply.CmdUpdateType != "" {
		reply.outcome = failed
		return reply
	}
	return valuesReply{SubscriptionID: h.CmdID, outcome: failed, LatestValues: map[string]int64{}}
}

type explanation struct {
	code    int
	message string
}

// explain gives what the caller may know of err, and logs the rest.
func explain(err error) explanation {
	forCaller, ok := errors.AsType[*model.CallerError](err)
	switch {
	case !ok:
		slog.Error("WebSocket command failed", "error", err)
		return explanation{codeInternal, "Internal error: the server's log has the cause"}
	case errors.Is(err, model.ErrInvalid):
		return explanation{codeBadRequest, forCaller.Message}
	default:
		return explanation{codeUnauthorized, forCaller.Message}
	}
}
