package rest

import (
	"context"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
)

func (s *server) attributeRoutes() {
	handle(s, get(valuesPath+"/keys/attributes", anyUser, "List the attribute keys of all scopes").withBareErrors(), s.listAllAttributeKeys)
	handle(s, get(valuesPath+"/keys/attributes/{scope}", anyUser, "List the attribute keys of a scope").withBareErrors(), s.listAttributeKeys)
	handle(s, get(valuesPath+"/values/attributes", anyUser, "Read attributes of all scopes").withBareErrors(), s.readAllAttributes)
	handle(s, get(valuesPath+"/values/attributes/{scope}", anyUser, "Read attributes of a scope").withBareErrors(), s.readAttributes)
	handleValues(s, post(valuesPath+"/attributes/{scope}", anyUser, "Save attributes").withBareErrors(), s.saveAttributes)
	handleValues(s, post(valuesPath+"/{scope}", anyUser, "Save attributes, by the older path").withBareErrors(), s.saveAttributes)
	handle(s, del(valuesPath+"/{scope}", anyUser, "Delete attributes").withBareErrors(), s.deleteAttributes)
	handleValues(s, post(valuesPath, tenantUsers, "Save a device's attributes, at /{deviceId}/{scope}").withBareErrors(), s.saveDeviceAttributes)
	handle(s, del(valuesPath, tenantUsers, "Delete a device's attributes, at /{deviceId}/{scope}").withBareErrors(), s.deleteDeviceAttributes)
}

// ScopePath names one scope of an entity's attributes.
type ScopePath struct {
	AnyEntityPath
	Scope model.Scope `path:"scope" doc:"SERVER_SCOPE, SHARED_SCOPE or CLIENT_SCOPE."`
}

// DeviceScopePath is /{deviceId}/{scope}, under the names that the router has for those two places.
type DeviceScopePath struct {
	DeviceID uuid.UUID   `path:"entityType" doc:"Here the device's id."`
	Scope    model.Scope `path:"id" doc:"Here the scope."`
}

func (p DeviceScopePath) inFull() ScopePath {
	return ScopePath{AnyEntityPath{EntityType: auth.TypeDevice, EntityID: p.DeviceID}, p.Scope}
}

type (
	allAttributesInput struct {
		AnyEntityPath
		KeysQuery
	}
	attributesInput struct {
		ScopePath
		KeysQuery
	}
	deviceAttributesInput struct {
		DeviceScopePath
		KeysQuery
	}
	saveAttributesInput struct {
		ScopePath
		RawBody []byte
	}
	saveDeviceAttributesInput struct {
		DeviceScopePath
		RawBody []byte
	}
)

type attributeJSON struct {
	LastUpdateTs int64  `json:"lastUpdateTs"`
	Key          string `json:"key"`
	Value        any    `json:"value"`
}

func (s *server) listAllAttributeKeys(ctx context.Context, in *AnyEntityPath) ([]string, error) {
	return s.attributeKeys(ctx, in.entity(), "")
}

func (s *server) listAttributeKeys(ctx context.Context, in *ScopePath) ([]string, error) {
	if err := attribute.CheckScope(in.Scope); err != nil {
		return nil, err
	}
	return s.attributeKeys(ctx, in.entity(), in.Scope)
}

func (s *server) attributeKeys(ctx context.Context, id model.EntityID, scope model.Scope) ([]string, error) {
	if _, err := s.Entities.Subject(ctx, callerOf(ctx), auth.Read, id); err != nil {
		return nil, err
	}
	return s.Attributes.Keys(ctx, []uuid.UUID{id.ID}, scope)
}

func (s *server) readAllAttributes(ctx context.Context, in *allAttributesInput) ([]attributeJSON, error) {
	return s.attributeValues(ctx, in.entity(), in.keys(), model.Scopes...)
}

func (s *server) readAttributes(ctx context.Context, in *attributesInput) ([]attributeJSON, error) {
	if err := attribute.CheckScope(in.Scope); err != nil {
		return nil, err
	}
	return s.attributeValues(ctx, in.entity(), in.keys(), in.Scope)
}

func (s *server) attributeValues(ctx context.Context, id model.EntityID, keys []string, scopes ...model.Scope) ([]attributeJSON, error) {
	if _, err := s.Entities.Subject(ctx, callerOf(ctx), auth.Read, id); err != nil {
		return nil, err
	}
	answer := []attributeJSON{}
	for _, scope := range scopes {
		values, err := s.Attributes.Read(ctx, id.ID, scope, keys...)
		if err != nil {
			return nil, err
		}
		for _, datum := range values {
			answer = append(answer, attributeJSON{datum.Ts, datum.Key, datum.Value})
		}
	}
	return answer, nil
}

func (s *server) saveAttributes(ctx context.Context, in *saveAttributesInput) (none, error) {
	// Save checks again in its transaction. This spares parsing the body of someone who may not write.
	if _, err := s.Entities.Subject(ctx, callerOf(ctx), auth.Write, in.entity()); err != nil {
		return none{}, err
	}
	values, err := payload.Attributes(string(in.RawBody), s.Limits)
	if err != nil {
		return none{}, err
	}
	return none{}, s.Attributes.Save(ctx, callerOf(ctx), in.entity(), in.Scope, values)
}

func (s *server) saveDeviceAttributes(ctx context.Context, in *saveDeviceAttributesInput) (none, error) {
	return s.saveAttributes(ctx, &saveAttributesInput{in.inFull(), in.RawBody})
}

func (s *server) deleteAttributes(ctx context.Context, in *attributesInput) (none, error) {
	return none{}, s.Attributes.Delete(ctx, callerOf(ctx), in.entity(), in.Scope, in.keys())
}

func (s *server) deleteDeviceAttributes(ctx context.Context, in *deviceAttributesInput) (none, error) {
	return s.deleteAttributes(ctx, &attributesInput{in.inFull(), in.KeysQuery})
}
