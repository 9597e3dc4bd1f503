package device

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

type peer struct {
	answer  error
	got     string
	revoked bool
}

func (p *peer) Call(context.Context, model.RPC) error  { return p.take("call") }
func (p *peer) Relay(context.Context, model.RPC) error { return p.take("relay") }
func (p *peer) Revoke()                                { p.revoked = true }

func (p *peer) take(kind string) error {
	if p.answer == nil {
		p.got += kind
	}
	return p.answer
}

func admit(c *Connections, device uuid.UUID, p *peer) error {
	_, err := c.Admit(p, func() *model.Device { return &model.Device{ID: device} })
	return err
}

func TestSendRPCChoosesOneConnection(t *testing.T) {
	deaf := model.ErrNotListening
	cases := map[string]struct {
		older, newer, gateway error
		want                  error
		got                   [3]string
	}{
		"the newest":                     {got: [3]string{"", "call", ""}},
		"the newest that listens":        {newer: deaf, got: [3]string{"call", "", ""}},
		"else the gateway":               {older: deaf, newer: deaf, got: [3]string{"", "", "relay"}},
		"nobody":                         {older: deaf, newer: deaf, gateway: deaf, want: deaf},
		"no second try after a real one": {newer: io.EOF, want: io.EOF},
	}
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			c, call := NewConnections(), model.RPC{DeviceID: uuid.New(), Gateway: uuid.New()}
			older, newer, gateway := &peer{answer: test.older}, &peer{answer: test.newer}, &peer{answer: test.gateway}
			err := errors.Join(admit(c, call.DeviceID, older), admit(c, call.DeviceID, newer), admit(c, call.Gateway, gateway))
			if err != nil {
				t.Fatal(err)
			}
			err = c.SendRPC(t.Context(), call)
			if got := [3]string{older.got, newer.got, gateway.got}; !errors.Is(err, test.want) || got != test.got {
				t.Errorf("SendRPC() = %v and delivered %q; want %v and %q", err, got, test.want, test.got)
			}
		})
	}
}

func TestDisconnectRevokesOnlyThatDevice(t *testing.T) {
	c, pump, fan := NewConnections(), uuid.New(), uuid.New()
	first, second, other := &peer{}, &peer{}, &peer{}
	if err := errors.Join(admit(c, pump, first), admit(c, pump, second), admit(c, fan, other)); err != nil {
		t.Fatal(err)
	}
	c.Disconnect(pump)
	if !first.revoked || !second.revoked || other.revoked {
		t.Errorf("revoked: %t, %t, %t; want only the first two", first.revoked, second.revoked, other.revoked)
	}
	c.Remove(pump, first)
	c.Remove(pump, first)
	if got := c.Count(); got != 2 {
		t.Errorf("Count() = %d, want 2", got)
	}
}

func TestRevocationDuringLoginIsNotMissed(t *testing.T) {
	c, owner := NewConnections(), &model.Device{ID: uuid.New()}
	_, err := c.Admit(&peer{}, func() *model.Device {
		found := owner
		if found != nil {
			owner = nil
			c.Disconnect(found.ID)
		}
		return found
	})
	if !errors.Is(err, ErrBadCredentials) || c.Count() != 0 {
		t.Errorf("Admit() = %v and %d are connected; want a refusal and none", err, c.Count())
	}
}

func TestConnectionsOfADeviceAreBounded(t *testing.T) {
	c, leaky := NewConnections(), uuid.New()
	for range maxPerDevice {
		if err := admit(c, leaky, &peer{}); err != nil {
			t.Fatal(err)
		}
	}
	if err := admit(c, leaky, &peer{}); !errors.Is(err, ErrTooManyConnections) {
		t.Errorf("Admit() = %v, want ErrTooManyConnections", err)
	}
	if err := admit(c, uuid.New(), &peer{}); err != nil {
		t.Errorf("Admit() of another device = %v", err)
	}
}
