package rest

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/millrace/millrace/api/ws"
)

// socketRoutes are public because a browser cannot add a header to a WebSocket: the token comes in the URL or the first frame.
func (s *server) socketRoutes() {
	sockets := ws.New(s.Platform)
	upgrade := func(c *gin.Context) {
		if !strings.EqualFold(c.GetHeader("Upgrade"), "websocket") {
			fail(c, newError(http.StatusBadRequest, codeBadRequest, `This route takes a WebSocket: the header "Upgrade: websocket" is missing, perhaps dropped by a proxy`))
			return
		}
		sockets.ServeHTTP(c.Writer, c.Request)
	}
	s.handlePlain(get("/api/ws", public, "Subscribe to changes over a WebSocket"), upgrade)
	s.handlePlain(get("/api/ws/plugins/telemetry", public, "Subscribe to changes over a WebSocket, at the older path"), upgrade)
}
