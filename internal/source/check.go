package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"
)

// Check logs in and subscribes under a client id of its own, with a clean
// session. It joins no shared subscription, so it takes no message from anyone.
func Check(ctx context.Context, config BrokerConfig) (description string, err error) {
	plans, err := compileAll([]BrokerConfig{config})
	if err != nil {
		return "", err
	}
	p := plans[0]
	p.ClientID += "-" + rand.Text()[:6]
	for i := range p.routes {
		p.routes[i].share = ""
	}
	if err := visit(ctx, p); err != nil {
		return "", fmt.Errorf("MQTT broker at %s: %w", p.address, err)
	}
	version := map[bool]string{false: "3.1.1", true: "5"}[p.v5]
	return fmt.Sprintf("MQTT %s at %s", version, p.URL), nil
}

func visit(ctx context.Context, p *plan) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	// Some brokers put the user's name in place of the client id. There, a clean session would wipe the real one.
	c, err := dial(ctx, p, persistent)
	if err != nil {
		return err
	}
	if c.hangUp(); c.welcome.SessionPresent {
		return nil
	}
	if c, err = dial(ctx, p, throwaway); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	defer c.hangUp()
	if err := c.subscribe(p.filters()); err != nil {
		return err
	}
	suback, err := awaitSuback(c)
	if err != nil {
		return fmt.Errorf("no answer to SUBSCRIBE: %w", cmp.Or(ctx.Err(), err))
	}
	if problems := refusals(p.filters(), suback); len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func awaitSuback(c *client) (packets.Packet, error) {
	for {
		header, err := c.in.ReadFixedHeader()
		if err != nil {
			return packets.Packet{}, err
		}
		if header.Type == packets.Suback || header.Type == packets.Disconnect {
			return c.readControl(header)
		}
		if err := c.in.Skip(header.Remaining); err != nil {
			return packets.Packet{}, err
		}
	}
}
