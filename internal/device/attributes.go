package device

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
)

type values map[string]model.Value

func valuesOf(data []model.Datum) values {
	byKey := make(values, len(data))
	for _, datum := range data {
		byKey[datum.Key] = datum.Value
	}
	return byKey
}

// RequestAttributes answers {"clientKeys":"a,b","sharedKeys":"c"}.
func (s *Session) RequestAttributes(ctx context.Context, request []byte) (response []byte, err error) {
	var asked struct{ ClientKeys, SharedKeys string }
	if err := decode(request, &asked, `{"clientKeys":"a,b","sharedKeys":"c"}`); err != nil {
		return nil, err
	}
	return s.ReadAttributes(ctx, asked.ClientKeys, asked.SharedKeys)
}

// ReadAttributes takes keys with commas between. If none is named, it gives all of both scopes.
func (s *Session) ReadAttributes(ctx context.Context, clientKeys, sharedKeys string) (response []byte, err error) {
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	asked := map[model.Scope][]string{model.ClientScope: splitKeys(clientKeys), model.SharedScope: splitKeys(sharedKeys)}
	all := len(asked[model.ClientScope])+len(asked[model.SharedScope]) == 0
	found := map[string]values{}
	for member, scope := range map[string]model.Scope{"client": model.ClientScope, "shared": model.SharedScope} {
		if !all && len(asked[scope]) == 0 {
			continue
		}
		data, err := s.read(ctx, s.device.ID, scope, asked[scope])
		if err != nil {
			return nil, err
		}
		if len(data) > 0 {
			found[member] = valuesOf(data)
		}
	}
	return encode(found), nil
}

func splitKeys(list string) []string {
	return slices.DeleteFunc(strings.Split(list, ","), func(key string) bool { return key == "" })
}

func (s *Session) read(ctx context.Context, device uuid.UUID, scope model.Scope, keys []string) ([]model.Datum, error) {
	if scope == model.ClientScope {
		s.sender.AwaitAttributes(ctx)
	}
	return s.service.platform.Attributes.Read(ctx, device, scope, keys...)
}

// WatchAttributes starts or ends the pushes of shared attributes.
func (s *Session) WatchAttributes(on bool) {
	switch {
	case !on:
		s.pushes.replace(nil)
	case s.pushes == nil:
		s.pushes = s.service.watchShared(s.device.ID, func(change any) { s.peer.Push(false, encode(change)) })
	}
}

// watchShared hands deliver each change of a device's shared attributes, ready for encode.
func (s *Service) watchShared(device uuid.UUID, deliver func(change any)) (cancel func()) {
	return s.platform.Live.Subscribe(live.Topic{Kind: live.Attributes, ID: device}, func(update live.Update) {
		if update.Scope != model.SharedScope {
			return
		}
		if len(update.Values) > 0 {
			deliver(valuesOf(update.Values))
		}
		if len(update.Deleted) > 0 {
			deliver(map[string][]string{"deleted": update.Deleted})
		}
	})
}
