package rpc_test

import (
	"encoding/json"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

func (p *plant) ask(method string, answers chan<- string) error {
	return p.Calls.Ask(p.t.Context(), p.Entities.Directory.Device(p.valve), 7, method, nil, func(reply json.RawMessage) { answers <- string(reply) })
}

func TestQuestionIsAnsweredOnce(t *testing.T) {
	p, answers := newPlant(t, ""), make(chan string, 2)
	if err := p.ask("getTime", answers); err != nil {
		t.Fatal(err)
	}
	e := p.events("TO_SERVER_RPC_REQUEST")[0]
	session := uuid.MustParse(e.Metadata["sessionId"])
	want := map[string]string{"deviceName": "valve-03", "deviceType": "valves", "requestId": "7", "serviceId": "millrace", "sessionId": session.String()}
	if !maps.Equal(e.Metadata, want) || e.Data != `{"method":"getTime","params":null}` || e.LaneKey != p.Entities.Directory.Device(p.valve).LaneKey {
		t.Errorf("emitted %+v", e)
	}
	if !p.Calls.Answer(session, json.RawMessage("12")) || p.Calls.Answer(session, json.RawMessage("13")) || receive(t, answers) != "12" || len(answers) > 0 {
		t.Error("want the first answer, and only that, to reach the device")
	}

	p.Calls.Shorten(time.Millisecond)
	if err := p.ask("getTime", answers); err != nil || receive(t, answers) != `{"error":"timeout"}` {
		t.Errorf("Ask() = %v, or the answer was no timeout", err)
	}
}

func TestQuestionsAreCheckedAndLimited(t *testing.T) {
	p, answers := newPlant(t, ""), make(chan string, 101)
	if err := p.ask("", answers); !errors.Is(err, model.ErrInvalid) {
		t.Errorf("Ask() = %v without a method", err)
	}
	for i := range 101 {
		if err := p.ask("getTime", answers); errors.Is(err, model.ErrInvalid) != (i == 100) {
			t.Fatalf("Ask() = %v with %d open", err, i)
		}
	}
	p.Calls.Answer(uuid.MustParse(p.events("TO_SERVER_RPC_REQUEST")[0].Metadata["sessionId"]), nil)
	if err := p.ask("getTime", answers); err != nil {
		t.Errorf("Ask() = %v after an answer", err)
	}
}
