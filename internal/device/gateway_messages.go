package device

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// beginRelayed is the start of each of a gateway's messages that is no report. See decode.
func (s *Session) beginRelayed(ctx context.Context, body []byte, into any, example string) error {
	if s.Ping(); !s.Device().Gateway {
		return model.Invalidf("the device is no gateway: set additionalInfo.gateway to true")
	}
	if err := decode(body, into, example); err != nil {
		return err
	}
	return s.sender.ChargeRelayed(ctx)
}

// find gives nil for a name that no device has.
func (s *Session) find(name deviceName) (*model.Device, error) {
	if err := entity.CheckName(string(name)); err != nil {
		return nil, model.Invalidf("device %v", err)
	}
	return s.service.platform.Entities.Directory.DeviceByCode(s.device.TenantID, string(name))
}

// findOrRegister registers under the profile "default" if none is named.
func (s *Session) findOrRegister(ctx context.Context, name deviceName, profileName string) (*model.Device, error) {
	if device, err := s.find(name); device != nil || err != nil {
		return device, err
	}
	entities, tenant := s.service.platform.Entities, s.device.TenantID
	profileName = cmp.Or(strings.TrimSpace(profileName), "default")
	if err := entity.CheckName(profileName); err != nil {
		return nil, model.Invalidf("type %v", err)
	}
	if profile := entities.Directory.ProfileByName(tenant, profileName); profile != nil && profile.Pipeline.NoRegistration {
		return nil, model.Invalidf("device_not_configured: create the device %q, as the profile %q has registration off", name, profileName)
	}
	err := entities.Register(ctx, []entity.Registration{{TenantID: tenant, Name: strings.TrimSpace(string(name)), Profile: profileName, Gateway: s.device.ID}})
	if refusals, refused := errors.AsType[entity.Refusals](err); refused {
		return nil, model.Invalidf("registration_refused: the device %q: %v", name, refusals[tenant])
	}
	if err != nil {
		return nil, err
	}
	if device, err := s.find(name); device != nil || err != nil {
		return device, err
	}
	return nil, model.Invalidf("device_deleted: %q", name)
}

// reach connects the device that a message names.
func (s *Session) reach(ctx context.Context, name deviceName) (*model.Device, error) {
	device, err := s.findOrRegister(ctx, name, "")
	if err == nil {
		s.hearFrom(device, name)
	}
	return device, err
}

func (s *Session) hearFrom(device *model.Device, name deviceName) {
	s.asGateway().named(device.ID, string(name))
	s.service.seen(device.ID)
}

// GatewayConnect takes {"device":"A","type":"meter"}. The type counts only for a device that it registers.
func (s *Session) GatewayConnect(ctx context.Context, body []byte) error {
	var message struct {
		Device deviceName
		Type   string
	}
	if err := s.beginRelayed(ctx, body, &message, `{"device":"A","type":"meter"}`); err != nil {
		return err
	}
	device, err := s.findOrRegister(ctx, message.Device, message.Type)
	if err == nil {
		s.asGateway().announce(device, string(message.Device))
		s.service.seen(device.ID)
	}
	return err
}

// GatewayDisconnect takes {"device":"A"}. An unknown name is no error.
func (s *Session) GatewayDisconnect(ctx context.Context, body []byte) error {
	var message struct{ Device deviceName }
	if err := s.beginRelayed(ctx, body, &message, `{"device":"A"}`); err != nil {
		return err
	}
	s.asGateway().forget(string(message.Device))
	device, err := s.find(message.Device)
	if device != nil {
		s.asGateway().disconnect(device.ID)
	}
	return err
}

// GatewayReply takes {"device":"A","id":7,"data":any}. For an unknown name it is dropped, like any late reply.
func (s *Session) GatewayReply(ctx context.Context, body []byte) error {
	const example = `{"device":"A","id":7,"data":{"success":true}}`
	var message struct {
		Device deviceName
		ID     json.Number
		Data   json.RawMessage
	}
	if err := s.beginRelayed(ctx, body, &message, example); err != nil {
		return err
	}
	id, err := requestID(message.ID)
	if err != nil {
		return err
	}
	if message.Data == nil {
		return model.Invalidf("data is required: send an object such as %s", example)
	}
	device, err := s.find(message.Device)
	if device == nil {
		return err
	}
	// The reply comes first, or connecting would send its call again.
	err = s.service.platform.Calls.Reply(ctx, device.ID, id, message.Data)
	s.hearFrom(device, message.Device)
	return err
}

// GatewayClaim takes {"A":{"secretKey":"s","durationMs":60000}}. One device's mistake does not cost the others their claims.
func (s *Session) GatewayClaim(ctx context.Context, body []byte) (firstMistake error) {
	var claims map[string]json.RawMessage
	if err := s.beginRelayed(ctx, body, &claims, `{"A":{"secretKey":"s","durationMs":60000}}`); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		device, err := s.reach(ctx, deviceName(name))
		if err == nil {
			err = s.service.platform.Provisioning.OfferClaim(ctx, device, claims[name])
		}
		if errors.Is(err, model.ErrInvalid) {
			firstMistake = cmp.Or(firstMistake, model.Invalidf("the claim of %.100q: %v", name, err))
		} else if err != nil {
			return err
		}
	}
	return firstMistake
}

type relayedAttributes struct {
	ID     int32        `json:"id"`
	Device deviceName   `json:"device"`
	Value  *model.Value `json:"value,omitempty"`
	Values values       `json:"values,omitempty"`
}

// GatewayRequestAttributes answers {"id":1,"device":"A","client":false,"keys":["x"]}, or "key":"x". No keys are all of that scope.
func (s *Session) GatewayRequestAttributes(ctx context.Context, body []byte) (response []byte, err error) {
	var message struct {
		ID     json.Number
		Device deviceName
		Client bool
		Key    *string
		Keys   []string
	}
	if err := s.beginRelayed(ctx, body, &message, `{"id":1,"device":"A","client":false,"keys":["x","y"]}`); err != nil {
		return nil, err
	}
	answer := relayedAttributes{Device: message.Device}
	if answer.ID, err = requestID(message.ID); err != nil {
		return nil, err
	}
	device, err := s.reach(ctx, message.Device)
	if err != nil {
		return nil, err
	}
	scope, keys := model.SharedScope, message.Keys
	if message.Client {
		scope = model.ClientScope
	}
	if message.Key != nil {
		keys = []string{*message.Key}
	}
	found, err := s.read(ctx, device.ID, scope, keys)
	switch {
	case err != nil:
		return nil, err
	case len(keys) == 1 && len(found) == 1:
		answer.Value = &found[0].Value
	default:
		answer.Values = valuesOf(found)
	}
	return encode(answer), nil
}
