// Package app puts the services together on stores that it is given, and serves them.
package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/millrace/millrace/api/rest"
	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/health"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/source"
	"github.com/millrace/millrace/internal/tenantconfig"
	"github.com/millrace/millrace/orchestrator"
	"github.com/millrace/millrace/rules/alarms"
	"github.com/millrace/millrace/runtime"
	"github.com/millrace/millrace/stages"
	"github.com/millrace/millrace/tracelog"
)

// Stores are one backend for each role. They stay the caller's to close.
type Stores struct {
	DB      db.DB
	Journal journal.Journal
	Series  series.Store
	Latest  latest.Store
	Archive archive.Store
	// Servers are those of the backends that run outside the process.
	Servers []health.Server
	// Notifier, if there is one, carries the news that a switch has changed.
	Notifier runtime.Notifier
}

// Settings are the operator's choices.
type Settings struct {
	Limits       model.Limits
	ArchiveEvery time.Duration
	KeepTraces   tracelog.Retention
	Ports        *fieldbus.Ports
	Brokers      []source.BrokerConfig
	// CallOrder is rpc.Sources.Order.
	CallOrder string
	// Extend, if set, changes the steps of each lane.
	Extend func([]orchestrator.Step) []orchestrator.Step
}

// App is a whole Millrace.
type App struct {
	rest.Services
	settings Settings
	database db.DB
	notifier runtime.Notifier
	brokers  *source.Brokers
	ready    atomic.Bool
}

// Open loads the services. Nothing is taken in before Serve, and the end of ctx is a shutdown.
func Open(ctx context.Context, stores Stores, settings Settings) (*App, error) {
	a := &App{settings: settings, database: stores.DB, notifier: stores.Notifier}
	a.Ready = a.ready.Load
	if err := a.openModel(ctx, stores); err != nil {
		return nil, err
	}
	if err := a.openPipeline(ctx, stores); err != nil {
		return nil, err
	}
	var err error
	a.brokers, err = source.Open(ctx, settings.Brokers, source.Services{DB: stores.DB, Intake: a.Ingress, Entities: a.Entities, Limits: a.Limits})
	if err != nil {
		return nil, err
	}
	a.Devices = device.Start(ctx, a.Platform, a.Ingress)
	a.Health = health.NewMonitor(slices.Concat(stores.Servers, a.brokerChecks()))
	a.Metrics = a.newRegistry()
	return a, nil
}

func (a *App) openModel(ctx context.Context, stores Stores) (err error) {
	a.Platform, err = platform.Open(ctx, platform.Foundation{
		DB: stores.DB, Series: stores.Series, Latest: stores.Latest, Limits: a.settings.Limits, CallOrder: a.settings.CallOrder, CheckAlarms: alarms.Check,
	})
	if err != nil {
		return err
	}
	a.Alarms.Observe(a.followPeople)
	if a.Actions, err = action.Open(ctx, stores.DB, a.settings.Ports); err != nil {
		return err
	}
	a.Config = tenantconfig.Service{DB: stores.DB, Entities: a.Entities, Actions: a.Actions}
	a.Entities.Observe(a.followDeletions)
	held := func() bool { return !a.Control.Switches().On(runtime.Dispatch) }
	a.Outbox, err = outbox.Open(ctx, stores.DB, a.Actions.Senders(a), held)
	if err == nil {
		a.Outbox.CountWith(action.KindRPC, a.Calls.NextRequestID)
		a.Outbox.GuardWith(action.KindRPC, a.checkDeviceStayed)
	}
	return err
}

// SendRPC delivers an action's command by the device's connections, or else by the broker that it reports through.
func (a *App) SendRPC(ctx context.Context, call model.RPC) error {
	err := a.Calls.SendRPC(ctx, call)
	if errors.Is(err, model.ErrNotListening) && ctx.Err() == nil {
		return a.brokers.SendRPC(ctx, call)
	}
	return err
}

func (a *App) openPipeline(ctx context.Context, stores Stores) (err error) {
	workflow := a.workflow(stores.DB)
	if a.Control, err = runtime.Open(ctx, stores.DB, workflow.Nodes()); err != nil {
		return err
	}
	traces, err := tracelog.Open(ctx, stores.DB, a.Control.Versions())
	if err != nil {
		return err
	}
	pacer := ingress.NewPacer()
	a.Ingress = a.newIngress(stores.Journal, pacer)
	a.Orchestrator, err = orchestrator.Open(ctx, orchestrator.Settings{
		Workflow: workflow, Edition: a.Entities.Directory.Edition, Archive: stages.Archive{Store: stores.Archive}, ArchiveEvery: a.settings.ArchiveEvery,
		DB: stores.DB, Journal: stores.Journal, Control: a.Control, Traces: traces, Pacer: pacer, Failed: a.Logbook.NoteFailure,
	})
	if err != nil {
		return fmt.Errorf("open the pipeline: %w", err)
	}
	a.followLanes()
	a.Traces = &tracelog.Finder{Log: traces, Journal: stores.Journal, Archive: stores.Archive, Progress: a.Orchestrator}
	return nil
}

func (a *App) workflow(database db.DB) orchestrator.Workflow {
	services := orchestrator.Services{
		Platform: a.Platform, DB: database, Actions: a.Actions, Outbox: a.Outbox,
	}
	if a.settings.Extend == nil {
		return services.DeviceReport
	}
	return func(lane int) []orchestrator.Step { return a.settings.Extend(services.DeviceReport(lane)) }
}

// brokerChecks ask the open sessions, and so cost the brokers nothing.
func (a *App) brokerChecks() (checks []health.Server) {
	for index, broker := range a.settings.Brokers {
		checks = append(checks, health.Server{Name: "broker " + broker.Name, Check: func(context.Context) (string, error) {
			switch status := a.brokers.Status()[index]; {
			case status.Connected && status.Error != "":
				return "connected, but " + status.Error, nil
			case status.Connected:
				return "connected", nil
			case status.Error == "":
				return "", health.ErrStarting
			default:
				return "", errors.New(status.Error)
			}
		}})
	}
	return checks
}

func (a *App) newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.Orchestrator, a.Health, a.Ingress.Collector(),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "millrace_device_connections", Help: "Open connections of devices."},
			func() float64 { return float64(a.Devices.Connections()) }))
	return registry
}
