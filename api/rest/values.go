package rest

import (
	"context"

	"github.com/danielgtaylor/huma/v2"
)

// valuesPath begins the routes of an entity's attributes and time series.
const valuesPath = "/api/plugins/telemetry/{entityType}/{id}"

// handleValues adds a route whose body is keys and their values. It describes
// the body only once the route is added, or huma would refuse lenient JSON.
func handleValues[I any](s *server, r route, handler func(context.Context, *I) (none, error)) {
	handle(s, r, handler)
	s.api.OpenAPI().Paths[r.path].Post.RequestBody.Content = map[string]*huma.MediaType{
		jsonType: {Schema: &huma.Schema{Type: huma.TypeObject}, Example: map[string]any{"maxRpm": 1500}},
	}
}

// KeysQuery names keys in either of ThingsBoard's ways.
type KeysQuery struct {
	Keys []string `query:"keys,explode" doc:"Keys, separated by commas."`
	Key  []string `query:"key,explode" doc:"One key, which may hold commas. It can be repeated, and wins over keys."`
}

func (q KeysQuery) keys() []string {
	if len(q.Key) > 0 {
		return q.Key
	}
	return listItems(q.Keys...)
}
