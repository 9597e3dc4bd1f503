package rest

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// ThingsBoard's error codes.
const (
	codeGeneral         = 2
	codeAuthentication  = 10
	codeTokenExpired    = 11
	codeForbidden       = 20
	codeBadRequest      = 31
	codeNotFound        = 32
	codeTooManyRequests = 33
	codeStaleVersion    = 35
	codeEntityLimit     = 41
	codeWeakPassword    = 45
)

// errorKinds is the one place where an error gets its status and code.
var errorKinds = []struct {
	kind         error
	status, code int
}{
	{model.ErrInvalid, http.StatusBadRequest, codeBadRequest},
	{model.ErrForbidden, http.StatusForbidden, codeForbidden},
	{model.ErrNotFound, http.StatusNotFound, codeNotFound},
	{model.ErrConflict, http.StatusConflict, codeStaleVersion},
	{auth.ErrUnauthenticated, http.StatusUnauthorized, codeAuthentication},
	{auth.ErrTokenExpired, http.StatusUnauthorized, codeTokenExpired},
	{auth.ErrWeakPassword, http.StatusUnauthorized, codeWeakPassword},
	{auth.ErrTooManyAttempts, http.StatusTooManyRequests, codeTooManyRequests},
	{entity.ErrTooManyRequests, http.StatusTooManyRequests, codeTooManyRequests},
}

// bareErrorsKey marks, in the gin context, a request whose errors are bare text.
type bareErrorsKey struct{}

// apiError is ThingsBoard's error body. It is not a huma.StatusError itself,
// so that one returned by a handler still passes through describe.
type apiError struct {
	Status    int    `json:"status"`
	Message   string `json:"message"`
	ErrorCode int    `json:"errorCode"`
	Timestamp int64  `json:"timestamp"`
	// These come with codeEntityLimit.
	EntityType string `json:"entityType,omitempty"`
	Limit      int64  `json:"limit,omitempty"`
}

// newError is for a status that no kind of error has. The caller sees message.
func newError(status, code int, message string) *apiError {
	return &apiError{Status: status, Message: message, ErrorCode: code, Timestamp: time.Now().UnixMilli()}
}

func (e *apiError) Error() string { return e.Message }

// errorResponse is an apiError in the style of its route.
type errorResponse struct {
	*apiError
	bare bool
}

// GetStatus implements huma.StatusError.
func (r errorResponse) GetStatus() int { return r.Status }

// ContentType implements huma.ContentTypeFilter.
func (r errorResponse) ContentType(string) string {
	if r.bare {
		return textType
	}
	return jsonType
}

// String is the bare style.
func (r errorResponse) String() string {
	if r.Status >= http.StatusInternalServerError {
		return ""
	}
	return r.Message
}

// fail answers a plain route with err.
func fail(c *gin.Context, err error) {
	response := respondTo(c, err)
	c.Abort()
	switch {
	case c.Writer.Written(): // too late to say so
	case response.bare:
		c.Data(response.Status, textType, []byte(response.String()))
	default:
		c.Header("Content-Type", jsonType)
		c.PureJSON(response.Status, response)
	}
}

func respondTo(c *gin.Context, err error) errorResponse {
	described := describe(err)
	if described == nil {
		if c.Request.Context().Err() == nil {
			// The route's pattern, since the path itself may hold a device's token.
			slog.Error("request failed", "method", c.Request.Method, "route", c.FullPath(), "error", err)
		}
		described = newError(http.StatusInternalServerError, codeGeneral, "Internal error: the server's log has the cause")
	}
	return errorResponse{described, c.GetBool(bareErrorsKey{})}
}

// storeError shows a store's failure as traces do, in place of an internal error.
func storeError(err error) error {
	if err == nil || describe(err) != nil {
		return err
	}
	return newError(http.StatusServiceUnavailable, codeGeneral, err.Error())
}

// describe gives what the caller may know of err, or nil if that is nothing.
func describe(err error) *apiError {
	if described, ok := errors.AsType[*apiError](err); ok {
		return described
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return newError(http.StatusRequestEntityTooLarge, codeBadRequest, fmt.Sprintf("The body is larger than %d bytes", tooLarge.Limit))
	}
	if reached, ok := errors.AsType[*entity.LimitError](err); ok {
		described := newError(http.StatusForbidden, codeEntityLimit, reached.Error())
		described.EntityType, described.Limit = reached.EntityType, reached.Limit
		return described
	}
	if errors.Is(err, db.ErrInDoubt) {
		return newError(http.StatusServiceUnavailable, codeGeneral, "The database did not confirm the change: look whether it was made before you try again")
	}
	if errors.Is(err, db.ErrUnavailable) {
		return newError(http.StatusServiceUnavailable, codeGeneral, "The database is unavailable: try again later. /workflow/runtime/state has the cause")
	}
	for _, known := range errorKinds {
		if errors.Is(err, known.kind) {
			if forCaller, ok := errors.AsType[*model.CallerError](err); ok {
				err = forCaller
			}
			return newError(known.status, known.code, err.Error())
		}
	}
	return nil
}

// fromHuma takes a handler's error, which huma passes on as a 500, and huma's own complaints.
func fromHuma(ctx huma.Context, status int, message string, causes ...error) huma.StatusError {
	c := humagin.Unwrap(ctx)
	switch {
	case status >= http.StatusInternalServerError:
		return respondTo(c, errors.Join(causes...))
	case len(causes) > 0:
		return respondTo(c, model.Invalidf("%s", listComplaints(causes)))
	}
	return respondTo(c, newError(status, codeBadRequest, message))
}

// listComplaints names the fields but not their values, which may be secrets.
func listComplaints(causes []error) string {
	const most = 5
	var complaints []string
	for _, cause := range causes[:min(len(causes), most)] {
		complaint := cause.Error()
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			_, name, nested := strings.Cut(detail.Location, ".")
			if !nested {
				name = detail.Location
			}
			complaint = name + ": " + detail.Message
		}
		complaints = append(complaints, complaint)
	}
	return strings.Join(complaints, "; ")
}
