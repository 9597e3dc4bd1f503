// Package rest is the HTTP interface: ThingsBoard's REST API and Millrace's
// own routes. It only translates; the services decide.
package rest

import (
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/health"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/tenantconfig"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/tracelog"
)

const (
	maxBodyBytes   = 16 << 20
	otaUploadRoute = "/api/otaPackage/:id"
)

// Services are what the routes call.
type Services struct {
	*platform.Platform
	Config       tenantconfig.Service
	Devices      *device.Service
	Actions      *action.Service
	Outbox       *outbox.Outbox
	Ingress      *ingress.Ingress
	Control      *runtime.Control
	Orchestrator *orchestrator.Orchestrator
	Traces       *tracelog.Finder
	Health       *health.Monitor
	Metrics      prometheus.Gatherer
	// Ready tells whether reports are being taken.
	Ready func() bool
}

type server struct {
	Services
	engine *gin.Engine
	api    huma.API
}

// Both libraries keep these settings for the whole process.
func init() {
	gin.SetMode(gin.ReleaseMode)
	huma.NewError = func(int, string, ...error) huma.StatusError { return errorResponse{} } // only describes errors in OpenAPI
	huma.NewErrorWithContext = fromHuma
}

// New makes the handler of every route.
func New(services Services) http.Handler {
	engine := newEngine()
	s := &server{Services: services, engine: engine, api: newAPI(engine)}
	s.actionRoutes()
	s.authRoutes()
	s.apiKeyRoutes()
	s.profileRoutes()
	s.deviceRoutes()
	s.telemetryRoutes()
	s.alarmRoutes()
	s.rpcRoutes()
	s.configRoutes()
	s.claimRoutes()
	s.tenancyRoutes()
	s.inventoryRoutes()
	s.attributeRoutes()
	s.relationRoutes()
	s.logbookRoutes()
	s.queryRoutes()
	s.socketRoutes()
	s.bulkRoutes()
	s.explorerRoutes()
	s.ingestRoutes()
	s.workflowRoutes()
	s.traceRoutes()
	s.replayRoutes()
	s.healthRoutes()
	return engine
}

func newEngine() *gin.Engine {
	engine := gin.New()
	_ = engine.SetTrustedProxies(nil) // an empty list cannot be malformed
	engine.RedirectTrailingSlash = false
	engine.HandleMethodNotAllowed = true
	engine.Use(recoverPanic, func(c *gin.Context) {
		c.Header("X-Content-Type-Options", "nosniff")
		if c.FullPath() != otaUploadRoute { // which has a limit of its own
			c.Request.Body = http.MaxBytesReader(c.Writer, c.Request.Body, maxBodyBytes)
		}
	})
	engine.NoRoute(func(c *gin.Context) {
		fail(c, model.NotFoundf("No such route; %s lists them", documentPath))
	})
	engine.NoMethod(func(c *gin.Context) {
		fail(c, newError(http.StatusMethodNotAllowed, codeBadRequest, "This route takes only "+c.Writer.Header().Get("Allow")))
	})
	return engine
}

// recoverPanic stands in for gin's, which logs the path and so a device's token.
func recoverPanic(c *gin.Context) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			panic(cause)
		default:
			fail(c, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	c.Next()
}
