package rest

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

func (s *server) apiKeyRoutes() {
	handle(s, post("/api/apiKey", anyUser, "Create an API key"), s.createAPIKey)
	handle(s, get("/api/apiKeys/{id}", anyUser, "List the API keys of a user"), s.listAPIKeys)
	handle(s, put("/api/apiKey/{id}/enabled/{enabled}", anyUser, "Turn an API key on or off"), s.enableAPIKey)
	handle(s, put("/api/apiKey/{id}/description", anyUser, "Replace the description of an API key"), s.describeAPIKey)
	handle(s, del("/api/apiKey/{id}", anyUser, "Delete an API key"), deleteBy(s.Auth.DeleteAPIKey))
}

type apiKeyJSON struct {
	ID       *model.EntityID `json:"id"`
	TenantID *model.EntityID `json:"tenantId"`
	UserID   *model.EntityID `json:"userId" doc:"Default: the caller."`
	Enabled  *bool           `json:"enabled" doc:"Default: true."`
	Expired  bool            `json:"expired"`
	Value    string          `json:"value,omitempty" doc:"Shown on creation only. Send as X-Authorization: ApiKey <value>."`
	auth.APIKey
}

func apiKeyToJSON(key auth.APIKey) apiKeyJSON {
	return apiKeyJSON{
		APIKey: key, Enabled: &key.Enabled, Expired: key.Expired(), ID: model.IDOf(auth.TypeAPIKey, key.ID),
		TenantID: model.OwnerID(auth.TypeTenant, key.TenantID), UserID: model.IDOf(auth.TypeUser, key.UserID),
	}
}

func (s *server) createAPIKey(ctx context.Context, in *struct{ Body apiKeyJSON }) (apiKeyJSON, error) {
	if in.Body.ID != nil {
		return apiKeyJSON{}, model.Invalidf("id must be left out: an API key cannot be replaced")
	}
	caller, key := callerOf(ctx), in.Body.APIKey
	key.UserID = cmp.Or(in.Body.UserID.UUID(), caller.UserID)
	key.Enabled = in.Body.Enabled == nil || *in.Body.Enabled
	key, value, err := s.Auth.CreateAPIKey(ctx, caller, key)
	created := apiKeyToJSON(key)
	created.Value = value
	return created, err
}

type apiKeysInput struct {
	IDPath
	PageQuery
}

func (s *server) listAPIKeys(ctx context.Context, in *apiKeysInput) (db.Page[apiKeyJSON], error) {
	page, err := s.Auth.APIKeys(ctx, callerOf(ctx), in.ID, in.link())
	return db.MapPage(page, apiKeyToJSON), err
}

type enableAPIKeyInput struct {
	IDPath
	Enabled bool `path:"enabled"`
}

func (s *server) enableAPIKey(ctx context.Context, in *enableAPIKeyInput) (apiKeyJSON, error) {
	key, err := s.Auth.EnableAPIKey(ctx, callerOf(ctx), in.ID, in.Enabled)
	return apiKeyToJSON(key), err
}

type describeAPIKeyInput struct {
	IDPath
	RawBody []byte `contentType:"text/plain"`
}

// describeAPIKey takes bare text, as ThingsBoard does, and the JSON string that its Python client sends.
func (s *server) describeAPIKey(ctx context.Context, in *describeAPIKeyInput) (apiKeyJSON, error) {
	var description string
	if json.Unmarshal(in.RawBody, &description) != nil {
		description = string(in.RawBody)
	}
	key, err := s.Auth.DescribeAPIKey(ctx, callerOf(ctx), in.ID, description)
	return apiKeyToJSON(key), err
}
