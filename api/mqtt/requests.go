package mqtt

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ota"
)

// serveRequest runs on the reading goroutine, so that it takes effect in the
// order sent. Its answer is only queued: the PUBACKs that make room for it have yet to be read.
func (c *connection) serveRequest(body []byte) (*journal.Commit, error) {
	if err := c.out.awaitRoom(c.ctx); err != nil {
		return nil, err
	}
	switch err := c.request.serve(c, c.request, bytes.Clone(body)); {
	case err == nil:
		return nil, nil
	case errors.Is(err, model.ErrInvalid):
		if slices.Contains(secretTopics, c.topic) {
			body = nil
		}
		return c.commitOf(c.sender.Refuse(c.ctx, c.topic, string(body), err.Error()))
	default:
		return nil, c.cannotTake(err)
	}
}

// answer sends a request's answer, with or without a subscription, unless there is an error.
func (c *connection) answer(r request, body []byte, err error) error {
	if err == nil {
		c.post(r.answer, withNumbers(r.answer, r.numbers[:]...), body)
	}
	return err
}

// tell serves a message that has no answer.
func tell(act func(*device.Session, context.Context, []byte) error) func(*connection, request, []byte) error {
	return func(c *connection, _ request, body []byte) error { return act(c.device, c.ctx, body) }
}

func (c *connection) requestAttributes(r request, body []byte) error {
	response, err := c.device.RequestAttributes(c.ctx, body)
	return c.answer(r, response, err)
}

func (c *connection) requestAttributesBehind(r request, body []byte) error {
	response, err := c.device.GatewayRequestAttributes(c.ctx, body)
	return c.answer(r, response, err)
}

func (c *connection) ask(r request, body []byte) error {
	return c.device.Ask(c.ctx, r.numbers[0], body, func(reply []byte) { _ = c.answer(r, reply, nil) })
}

func (c *connection) replyToCall(r request, body []byte) error {
	return c.device.Reply(c.ctx, r.numbers[0], body)
}

func chunkOf(kind ota.Kind, errorTopic string) func(*connection, request, []byte) error {
	return func(c *connection, r request, size []byte) error {
		chunk, err := c.device.Chunk(c.ctx, kind, r.numbers[0], r.numbers[1], size)
		refusal, refused := errors.AsType[*device.ChunkError](err)
		if !refused {
			return c.answer(r, chunk, err)
		}
		topic := topicFirmwareError // ThingsBoard's choice for software too
		if c.subscriptions.Load().index(errorTopic) >= 0 {
			topic = errorTopic
		}
		c.post(topic, topic, []byte(refusal.Code))
		return model.Invalidf("%v", err)
	}
}
