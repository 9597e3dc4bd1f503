package rest

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
	"github.com/swaggest/swgui"
	"github.com/swaggest/swgui/v5emb"
)

const explorerPath = "/swagger-ui"

func (s *server) explorerRoutes() {
	document := sync.OnceValues(func() ([]byte, error) { return tagged(s.api.OpenAPI()).MarshalJSON() })
	s.handlePlain(get(documentPath, public, "Read this OpenAPI document"), func(c *gin.Context) {
		body, err := document()
		if err != nil {
			fail(c, fmt.Errorf("write the OpenAPI document: %w", err))
			return
		}
		c.Data(http.StatusOK, jsonType, body)
	})
	explorer := v5emb.NewHandlerWithConfig(swgui.Config{
		Title: "Millrace API", SwaggerJSON: documentPath, BasePath: explorerPath,
		SettingsUI: map[string]string{"docExpansion": `"none"`, "filter": "true", "tagsSorter": `"alpha"`},
	})
	s.engine.GET(explorerPath, gin.WrapH(explorer))
	s.engine.GET(explorerPath+"/*file", gin.WrapH(explorer))
}

// tagged groups the operations by the first word of their path, for the explorer and for generated clients.
func tagged(document *huma.OpenAPI) *huma.OpenAPI {
	for path, item := range document.Paths {
		for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Delete} {
			if op != nil {
				op.Tags = []string{topicOf(path)}
			}
		}
	}
	return document
}

// topicOf gives "device" for /api/devices and /api/deviceInfo/{id}, and "telemetry" for /api/plugins/telemetry.
func topicOf(path string) string {
	for _, prefix := range []string{"/", "api/", "plugins/", "v2/"} {
		path = strings.TrimPrefix(path, prefix)
	}
	word, _, _ := strings.Cut(path, "/")
	if strings.HasSuffix(word, "ics") {
		return word
	}
	return strings.TrimSuffix(strings.TrimSuffix(word, "s"), "Info")
}
