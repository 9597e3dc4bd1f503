package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/orchestrator"
)

func (s *server) replayRoutes() {
	// A misspelt dryRun must not turn into a real replay.
	refuseUnknownMembers[orchestrator.ReplayOptions](s.api)
	refuseUnknownMembers[replayBody](s.api)
	handle(s, post("/workflow/trace/{traceId}/replay", traceReaders, "Run one report again"), s.replayTrace)
	handle(s, post("/workflow/replay", traceReaders, "Run the selected reports again"), s.replayMatching)
}

// ReplayQuery gives the options of a replay in the query, in place of the body.
type ReplayQuery struct {
	Alarms   bool `query:"alarms"`
	Commands bool `query:"commands"`
	DryRun   bool `query:"dryRun"`
}

func (q ReplayQuery) with(body orchestrator.ReplayOptions) orchestrator.ReplayOptions {
	return orchestrator.ReplayOptions{Alarms: q.Alarms || body.Alarms, Commands: q.Commands || body.Commands, DryRun: q.DryRun || body.DryRun}
}

type replayTraceInput struct {
	TracePath
	ReplayQuery
	Body *orchestrator.ReplayOptions
}

func (s *server) replayTrace(ctx context.Context, in *replayTraceInput) (result orchestrator.ReplayResult, err error) {
	id, trace, err := s.findTrace(ctx, in.TracePath)
	switch {
	case err != nil:
		return result, err
	case trace.Status == report.Pending.String():
		return result, model.Conflictf("report %s is still waiting for its first run", id)
	case trace.PayloadError != "":
		return result, storeError(errors.New(trace.PayloadError))
	case trace.Text == nil:
		return result, model.Conflictf("the bytes of report %s were not kept", id)
	}
	options := in.with(*cmp.Or(in.Body, &orchestrator.ReplayOptions{}))
	result, err = s.Orchestrator.Replay(ctx, s.Traces.Reports(ctx, []report.TraceID{id}), options)
	return result, storeError(err)
}

// replayBody may hold the filters too.
type replayBody struct {
	orchestrator.ReplayOptions
	Device    string `json:"device"`
	Status    string `json:"status"`
	Node      string `json:"node"`
	From      any    `json:"from"`
	To        any    `json:"to"`
	ReadingTs any    `json:"readingTs"`
	Limit     int    `json:"limit" minimum:"0"`
}

type replayMatchingInput struct {
	TraceFilter
	ReplayQuery
	Body *replayBody
}

func (s *server) replayMatching(ctx context.Context, in *replayMatchingInput) (result orchestrator.ReplayResult, err error) {
	body := cmp.Or(in.Body, &replayBody{})
	filter := TraceFilter{
		Device: cmp.Or(in.Device, body.Device), Status: cmp.Or(in.Status, body.Status), Node: cmp.Or(in.Node, body.Node),
		From: cmp.Or(in.From, instantText(body.From)), To: cmp.Or(in.To, instantText(body.To)),
		ReadingTs: cmp.Or(in.ReadingTs, instantText(body.ReadingTs)), Limit: cmp.Or(in.Limit, body.Limit),
	}
	if filter == (TraceFilter{}) {
		return result, model.Invalidf("give device, status, node, from, to or limit; from=0 replays everything")
	}
	q, err := s.traceQuery(callerOf(ctx), filter)
	if err != nil {
		return result, err
	}
	raws, err := s.Traces.Matching(ctx, q)
	if err != nil {
		return result, err
	}
	result, err = s.Orchestrator.Replay(ctx, raws, in.with(body.ReplayOptions))
	return result, storeError(err)
}

func instantText(decoded any) string {
	switch value := decoded.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', 0, 64)
	default:
		return fmt.Sprint(value)
	}
}
