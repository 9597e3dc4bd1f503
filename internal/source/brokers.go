// Package source takes reports from outside MQTT brokers, and sends commands
// to the devices behind them. docs/brokers.md is its manual.
package source

import (
	"context"
	"sync"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
)

// Services are the parts of Millrace that brokers use.
type Services struct {
	DB       db.DB
	Intake   *ingress.Ingress
	Entities *entity.Service
	Limits   model.Limits
}

// Status is how one broker is doing.
type Status struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	// Error says why the broker is away. While it is connected, Error tells of a refused subscription or a lost session.
	Error string `json:"error,omitempty"`
}

// Brokers are all the configured brokers. Its methods are safe for concurrent use.
type Brokers struct{ all []*broker }

// Open checks the configuration, and connects to nothing.
func Open(_ context.Context, configs []BrokerConfig, services Services) (*Brokers, error) {
	plans, err := compileAll(configs)
	if err != nil {
		return nil, err
	}
	b := &Brokers{}
	for _, p := range plans {
		b.all = append(b.all, newBroker(p, services))
	}
	return b, nil
}

// Run stays connected to every broker until ctx ends, and then acknowledges what has been journaled.
func (b *Brokers) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, each := range b.all {
		running.Go(func() { each.run(ctx) })
	}
	running.Wait()
}

// Status lists the brokers in the order of the configuration.
func (b *Brokers) Status() []Status {
	statuses := make([]Status, len(b.all))
	for i, each := range b.all {
		statuses[i] = *each.status.Load()
	}
	return statuses
}

// SendRPC publishes a call on the broker that call.Gateway stands for. If there is none,
// or it is away or takes no commands, the error is model.ErrNotListening, at once.
func (b *Brokers) SendRPC(ctx context.Context, call model.RPC) error {
	for _, each := range b.all {
		if each.id == call.Gateway {
			return each.sendRPC(ctx, call)
		}
	}
	return model.ErrNotListening
}
