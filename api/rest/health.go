package rest

import (
	"net/http"
	"net/http/pprof"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (s *server) healthRoutes() {
	s.handlePlain(get("/healthz", public, "Answer 200 while the process lives"), func(c *gin.Context) {
		c.String(http.StatusOK, "ok\n")
	})
	s.handlePlain(get("/readyz", public, "Answer 200 while reports are taken"), func(c *gin.Context) {
		if s.Ready() {
			c.String(http.StatusOK, "ok\n")
		} else {
			c.String(http.StatusServiceUnavailable, "not taking reports\n")
		}
	})
	s.handlePlain(get("/metrics", operators, "Read Prometheus metrics").evenInOutage(), gin.WrapH(promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{})))
	s.handlePlain(get("/debug/pprof/{name}", operators, "Read a Go profile: profile (CPU), heap or goroutine"), func(c *gin.Context) {
		if name := c.Param("name"); name == "profile" {
			pprof.Profile(c.Writer, c.Request)
		} else {
			pprof.Handler(name).ServeHTTP(c.Writer, c.Request)
		}
	})
}
