package ws

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

// maxEntities is the largest page of ENTITY_DATA.
const maxEntities = 10_000

// sources has the types of key that can change.
var sources = map[string]source{
	query.TimeSeries:      {kind: live.Telemetry},
	query.Attribute:       {kind: live.Attributes},
	query.ClientAttribute: {kind: live.Attributes, scope: model.ClientScope},
	query.SharedAttribute: {kind: live.Attributes, scope: model.SharedScope},
	query.ServerAttribute: {kind: live.Attributes, scope: model.ServerScope},
}

type entityPage = db.Page[query.EntityData]

// entityData is a subscription to a page of entities.
type entityData struct {
	*session
	sub     *subscription
	command command
	// began is when the command came, and age how long after that the page was last found.
	began, age integer
	// asked is the query as the client gave it, for a later command that leaves it out.
	asked query.EntityQuery
	// followed are the keys whose latest values are followed, by type.
	followed map[string][]string
	// ids and total describe the page that the client has.
	ids   []model.EntityID
	total int64
	// pageOwed makes the next message a page, not an update.
	pageOwed bool
}

func (s *session) startEntityData(ctx context.Context, sub *subscription, c command) (err error) {
	e := &entityData{session: s, sub: sub, command: c, began: now(), followed: followedKeys(c)}
	if earlier := sub.entities; earlier != nil && c.Query == nil {
		e.asked, e.ids, e.total = earlier.asked, earlier.ids, earlier.total
	} else if e.asked, err = decodeQuery[query.EntityQuery](c); err != nil {
		return err
	}
	e.asked.PageLink.PageSize = min(e.asked.PageLink.PageSize, maxEntities)
	sub.entities = e
	sub.onLoss = func(ctx context.Context) error { return e.refresh(ctx, true) }
	if e.asked.PageLink.Dynamic {
		sub.rerun = func(ctx context.Context) error { return e.refresh(ctx, false) }
	}
	page, err := e.find(ctx)
	if err != nil {
		return err
	}
	return e.show(ctx, page)
}

// followedKeys includes those of aggTsCmd: the client keeps its aggregates up to date from their latest values.
func followedKeys(c command) map[string][]string {
	followed := map[string][]string{}
	if c.LatestCmd != nil {
		for _, key := range c.LatestCmd.Keys {
			followed[key.Type] = append(followed[key.Type], key.Key)
		}
	}
	if c.AggTsCmd != nil {
		for _, key := range c.AggTsCmd.Keys {
			followed[query.TimeSeries] = append(followed[query.TimeSeries], key.Key)
		}
	}
	for keyType, keys := range followed {
		followed[keyType] = distinct(keys)
	}
	return followed
}

func (e *entityData) find(ctx context.Context) (entityPage, error) {
	q := e.asked
	q.LatestValues = slices.Clone(q.LatestValues)
	for keyType, keys := range e.followed {
		for _, key := range keys {
			q.LatestValues = append(q.LatestValues, query.Key{Type: keyType, Key: key})
		}
	}
	return e.Queries.Find(ctx, e.caller, q)
}

func (e *entityData) clientHas(page entityPage) bool {
	return e.ids != nil && e.total == page.TotalElements &&
		slices.EqualFunc(e.ids, page.Data, func(id model.EntityID, row query.EntityData) bool { return id == row.EntityID })
}

// refresh starts over if other entities now make up the page, or if forced to.
func (e *entityData) refresh(ctx context.Context, forced bool) error {
	page, err := e.find(ctx)
	if err != nil || !forced && e.clientHas(page) {
		return err
	}
	e.age = now() - e.began
	return e.show(ctx, page)
}

// show follows the entities of page, and sends a message for each part of the command that reads history, or else just one.
func (e *entityData) show(ctx context.Context, page entityPage) error {
	e.stopFeeds(e.sub)
	e.pageOwed, e.ids, e.total = !e.clientHas(page), make([]model.EntityID, len(page.Data)), page.TotalElements
	for i, row := range page.Data {
		e.ids[i] = row.EntityID
	}
	e.sub.shown = e.ids
	if err := e.followLatestValues(ctx, page.Data); err != nil {
		return err
	}
	parts := e.historyParts()
	if len(parts) == 0 {
		e.sendRows(page)
	}
	for _, part := range parts {
		if err := part(ctx, page); err != nil {
			return err
		}
	}
	return nil
}

// followLatestValues also brings the rows up to date, since the query ran before the feeds were open.
func (e *entityData) followLatestValues(ctx context.Context, rows []query.EntityData) error {
	var feeds []*feed
	var cells []map[string]query.TsValue
	for keyType, keys := range e.followed {
		from, changes := sources[keyType]
		if !changes {
			continue
		}
		for _, row := range rows {
			from.subject = row.Subject
			feeds = append(feeds, &feed{source: from, sub: e.sub, keys: keys, show: e.latestUpdate(row.EntityID, keyType)})
			cells = append(cells, row.Latest[keyType])
		}
	}
	if err := e.followLatest(ctx, feeds...); err != nil {
		return err
	}
	for i, f := range feeds {
		for _, key := range f.keys {
			cells[i][key] = tsValue(f.known[key])
		}
	}
	return nil
}

func tsValue(datum model.Datum) query.TsValue {
	return query.TsValue{Ts: datum.Ts, Value: query.Text(datum.Value)}
}

func (e *entityData) latestUpdate(id model.EntityID, keyType string) func([]model.Datum) any {
	return func(news []model.Datum) any {
		values := make(map[string]query.TsValue, len(news))
		for _, datum := range news {
			values[datum.Key] = tsValue(datum)
		}
		return e.update(query.EntityData{EntityID: id, Latest: map[string]map[string]query.TsValue{keyType: values}})
	}
}

func (e *entityData) update(rows ...query.EntityData) dataReply[query.EntityData] {
	return dataReply[query.EntityData]{queryReply: e.sub.reply(), Update: rows, AllowedEntities: maxEntities}
}

// sendRows leaves the rows without history, for the next part to fill.
func (e *entityData) sendRows(page entityPage) {
	message := e.update(page.Data...)
	if e.pageOwed {
		message.Data, message.Update, e.pageOwed = &page, nil, false
	}
	e.send(message)
	for _, row := range page.Data {
		clear(row.Timeseries)
		clear(row.AggLatest)
	}
}
