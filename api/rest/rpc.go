package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/rpc"
)

// callForm is one of the two families of paths, which differ in the status of a call that came to nothing.
type callForm struct {
	prefix              string
	neverSent, noAnswer int
}

var callForms = []callForm{
	{"/api/rpc", http.StatusGatewayTimeout, http.StatusGatewayTimeout},
	{"/api/plugins/rpc", http.StatusConflict, http.StatusRequestTimeout},
}

func (s *server) rpcRoutes() {
	for _, form := range callForms {
		handle(s, post(form.prefix+"/oneway/{id}", tenantUsers, "Call a device, and wait until the call is on its way").withBareErrors(), s.callDevice(form, true))
		handle(s, post(form.prefix+"/twoway/{id}", tenantUsers, "Call a device, and wait for its reply").withBareErrors(), s.callDevice(form, false))
	}
	handle(s, get("/api/rpc/persistent/{id}", tenantUsers, "Read a persistent call").withBareErrors(), s.readCall)
	handle(s, get("/api/rpc/persistent/device/{id}", tenantUsers, "List a device's persistent calls").withBareErrors(), s.listCalls)
	handle(s, del("/api/rpc/persistent/{id}", tenantAdmins, "Delete a persistent call, and cancel it if it is pending").withBareErrors(), s.deleteCall)
}

type callInput struct {
	IDPath
	Body rpc.Request
}

// verbatimJSON answers with body as it is, which may be empty.
func verbatimJSON(body json.RawMessage) func(huma.Context) {
	return func(ctx huma.Context) {
		if len(body) > 0 {
			ctx.SetHeader("Content-Type", jsonType)
		}
		ctx.SetStatus(http.StatusOK)
		_, _ = ctx.BodyWriter().Write(body) // the caller has left
	}
}

func (s *server) callDevice(form callForm, oneWay bool) func(context.Context, *callInput) (func(huma.Context), error) {
	return func(ctx context.Context, in *callInput) (func(huma.Context), error) {
		in.Body.OneWay = oneWay
		switch result, err := s.Calls.Call(ctx, callerOf(ctx), in.ID, in.Body); {
		case errors.Is(err, rpc.ErrNeverSent):
			return nil, newError(form.neverSent, codeGeneral, err.Error())
		case errors.Is(err, rpc.ErrNoAnswer):
			return nil, newError(form.noAnswer, codeGeneral, err.Error())
		case errors.Is(err, rpc.ErrBadReply):
			return nil, newError(http.StatusNotAcceptable, codeGeneral, err.Error())
		case err != nil:
			return nil, err
		case in.Body.Persistent:
			return verbatimJSON(fmt.Appendf(nil, `{"rpcId":%q}`, result.ID)), nil
		default:
			return verbatimJSON(result.Reply), nil
		}
	}
}

func (s *server) readCall(ctx context.Context, in *IDPath) (rpc.CallJSON, error) {
	record, err := s.Calls.Get(ctx, callerOf(ctx), in.ID)
	return record.JSON(), err
}

type listCallsInput struct {
	IDPath
	PageQuery
	Status rpc.Status `query:"rpcStatus" doc:"QUEUED, SENT, DELIVERED, SUCCESSFUL, TIMEOUT, EXPIRED or FAILED."`
}

func (s *server) listCalls(ctx context.Context, in *listCallsInput) (db.Page[rpc.CallJSON], error) {
	page, err := s.Calls.List(ctx, callerOf(ctx), in.ID, in.Status, in.link())
	return db.MapPage(page, rpc.Record.JSON), err
}

func (s *server) deleteCall(ctx context.Context, in *IDPath) (none, error) {
	return none{}, s.Calls.Delete(ctx, callerOf(ctx), in.ID)
}
