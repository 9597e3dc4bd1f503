// Package platform puts together the services of ThingsBoard's model, which stand behind the pipeline and the API.
package platform

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/millrace/millrace/internal/activity"
	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/attribute"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/bulk"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/logbook"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ota"
	"github.com/millrace/millrace/internal/provision"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/readings"
	"github.com/millrace/millrace/internal/relation"
	"github.com/millrace/millrace/internal/rpc"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/telemetry"
)

// Platform is the services.
type Platform struct {
	Limits       model.Limits
	Live         *live.Hub
	Auth         *auth.Service
	Entities     *entity.Service
	Attributes   *attribute.Service
	Relations    *relation.Service
	Logbook      *logbook.Service
	Telemetry    *telemetry.Service
	Readings     *readings.Service
	Alarms       *alarm.Service
	Queries      *query.Service
	Bulk         *bulk.Service
	Calls        *rpc.Service
	Activity     *activity.Service
	Provisioning *provision.Service
	Updates      *ota.Service
}

// Foundation is what the services stand on. The stores stay the caller's to close.
type Foundation struct {
	DB     db.DB
	Series series.Store
	Latest latest.Store
	Limits model.Limits
	// CallOrder is rpc.Sources.Order.
	CallOrder string
	// CheckAlarms judges the alarm rules of a device profile.
	CheckAlarms func(json.RawMessage) error
}

// Open loads the services, each after those that it uses.
func Open(ctx context.Context, f Foundation) (*Platform, error) {
	p := &Platform{Limits: f.Limits, Live: &live.Hub{}}
	p.Telemetry = telemetry.New(f.Series, f.Latest, p.Live)
	for _, open := range []func() error{
		func() (err error) { p.Auth, err = auth.Open(ctx, f.DB); return err },
		func() (err error) { p.Entities, err = entity.Open(ctx, f.DB, f.CheckAlarms); return err },
		func() (err error) {
			p.Attributes, err = attribute.Open(ctx, attribute.Sources{DB: f.DB, Entities: p.Entities, Live: p.Live, Limits: f.Limits})
			return err
		},
		func() (err error) {
			p.Relations, err = relation.Open(ctx, relation.Sources{DB: f.DB, Entities: p.Entities})
			return err
		},
		func() (err error) {
			p.Logbook, err = logbook.Open(ctx, logbook.Sources{DB: f.DB, Entities: p.Entities})
			return err
		},
		func() (err error) {
			p.Readings, err = readings.Open(ctx, readings.Sources{DB: f.DB, Entities: p.Entities, Telemetry: p.Telemetry, Live: p.Live, Limits: f.Limits})
			return err
		},
		func() (err error) {
			p.Alarms, err = alarm.Open(ctx, alarm.Sources{DB: f.DB, Entities: p.Entities, Relations: p.Relations, Live: p.Live})
			return err
		},
		func() (err error) {
			p.Queries, err = query.Open(ctx, query.Sources{
				DB: f.DB, Entities: p.Entities, Attributes: p.Attributes, Relations: p.Relations, Telemetry: p.Telemetry, Readings: p.Readings, Alarms: p.Alarms,
			})
			return err
		},
		func() (err error) {
			p.Bulk, err = bulk.Open(ctx, bulk.Sources{
				DB: f.DB, Entities: p.Entities, Attributes: p.Attributes, Telemetry: p.Telemetry, Readings: p.Readings, Limits: f.Limits,
			})
			return err
		},
		func() (err error) {
			p.Calls, err = rpc.Open(ctx, rpc.Sources{DB: f.DB, Entities: p.Entities, Order: f.CallOrder})
			return err
		},
		func() (err error) {
			p.Activity, err = activity.Open(ctx, activity.Sources{DB: f.DB, Entities: p.Entities, Attributes: p.Attributes, Live: p.Live})
			return err
		},
		func() (err error) {
			p.Provisioning, err = provision.Open(ctx, provision.Sources{DB: f.DB, Entities: p.Entities, Attributes: p.Attributes})
			return err
		},
		func() (err error) {
			p.Updates, err = ota.Open(ctx, ota.Sources{DB: f.DB, Entities: p.Entities, Attributes: p.Attributes, Readings: p.Readings})
			return err
		},
	} {
		if err := open(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Housekeep does the services' housekeeping until ctx ends.
func (p *Platform) Housekeep(ctx context.Context) {
	var workers sync.WaitGroup
	for _, run := range []func(context.Context){p.Readings.Run, p.Logbook.Run, p.Entities.ResumeDeletions, p.Calls.Run, p.Activity.Run, p.Updates.Run} {
		workers.Go(func() { run(ctx) })
	}
	workers.Wait()
}
