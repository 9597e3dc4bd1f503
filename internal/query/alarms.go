package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	// maxNamed entities can be named to the alarm service.
	maxNamed = 10_000
	// maxGathered alarms are read at once, where the database cannot pick the page.
	maxGathered    = 10_000
	maxAlarmFields = 100
)

var newestFirst = SortOrder{Key{AlarmField, createdTimeField}, "DESC"}

// listedAlarms are alarms, and at the same places the entities under which they were found.
type listedAlarms struct {
	alarms   []alarm.Info
	entities matches
}

// CountAlarms counts the alarms that match and that the caller may read.
func (s *Service) CountAlarms(ctx context.Context, caller auth.Caller, q AlarmCountQuery) (int64, error) {
	r := s.begin(caller)
	filter := q.at(r.now)
	if q.EntityFilter == nil {
		if len(q.KeyFilters) > 0 {
			return 0, model.Invalidf("keyFilters need an entityFilter")
		}
		return s.sources.Alarms.Count(ctx, caller, filter, "")
	}
	m, err := r.match(ctx, &CountQuery{*q.EntityFilter, q.KeyFilters})
	if err != nil {
		return 0, err
	}
	if len(m.rows) > maxNamed {
		found, err := r.gather(ctx, m, filter, "")
		return int64(len(found.alarms)), err
	}
	filter.Entities = idsOf(m.rows)
	return s.sources.Alarms.Count(ctx, caller, filter, "")
}

// FindAlarms gives a page of the alarms that match and that the caller may read, by default newest first.
func (s *Service) FindAlarms(ctx context.Context, caller auth.Caller, q AlarmQuery) (none db.Page[AlarmData], _ error) {
	keys, err := shownKeys(q.EntityFields, q.LatestValues)
	if err = cmp.Or(err, q.check()); err != nil {
		return none, err
	}
	r := s.begin(caller)
	m, err := r.match(ctx, &CountQuery{q.EntityFilter, q.KeyFilters})
	if err != nil {
		return none, err
	}
	found, total, err := r.alarmPage(ctx, m, &q.PageLink)
	if err != nil {
		return none, err
	}
	latest, err := r.latest(ctx, &found.entities, keys)
	if err != nil {
		return none, err
	}
	data := make([]AlarmData, len(found.alarms))
	for i := range data {
		data[i] = AlarmData{found.alarms[i], found.entities.rows[i].entityID(), latest[i]}
		for _, key := range q.AlarmFields {
			put(latest[i], key, r.alarmCell(&found.alarms[i], key).tsValue())
		}
	}
	return pageOf(data, q.PageLink.PageLink, total), nil
}

func (r *run) alarmCell(info *alarm.Info, key Key) cell {
	if value := alarmFields[key.Key].value; value != nil {
		return cell{r.now, value(info)}
	}
	return cell{}
}

// alarmPage leaves sorting and paging to the database if it can.
func (r *run) alarmPage(ctx context.Context, m *matches, asked *AlarmPageLink) (_ listedAlarms, total int, _ error) {
	filter, order := asked.at(r.now), cmp.Or(asked.SortOrder, &newestFirst)
	link := db.PageLink{PageSize: asked.PageSize, Page: asked.Page, TextSearch: asked.TextSearch, SortOrder: order.Direction}
	if order.Key.Type == AlarmField {
		link.SortProperty = alarmFields[order.Key.Key].sortProperty
	}
	if link.SortProperty != "" && len(m.rows) <= maxNamed {
		filter.Entities = idsOf(m.rows)
		page, err := r.sources.Alarms.List(ctx, r.caller, filter, link)
		if err != nil {
			return listedAlarms{}, 0, err
		}
		found, err := r.place(ctx, m, page.Data, filter.Propagated)
		return found, int(page.TotalElements), err
	}
	found, err := r.gather(ctx, m, filter, asked.TextSearch)
	if err != nil {
		return found, 0, err
	}
	cells, err := r.alarmColumn(ctx, &found, order.Key)
	if err != nil {
		return found, 0, err
	}
	from, to := asked.bounds(len(cells))
	places := order.places(cells, from, to)
	return listedAlarms{pick(found.alarms, places), found.entities.pick(places)}, len(cells), nil
}

func (r *run) alarmColumn(ctx context.Context, found *listedAlarms, key Key) (column, error) {
	if key.Type != AlarmField {
		return r.held(ctx, &found.entities, key)
	}
	cells := make(column, len(found.alarms))
	for i := range cells {
		cells[i] = r.alarmCell(&found.alarms[i], key)
	}
	return cells, nil
}

// gather reads all the alarms of m, oldest first. If m has too many entities to name, it picks from the alarms of all.
func (r *run) gather(ctx context.Context, m *matches, filter alarm.Filter, textSearch string) (listedAlarms, error) {
	if len(m.rows) <= maxNamed {
		filter.Entities = idsOf(m.rows)
	}
	page, err := r.sources.Alarms.List(ctx, r.caller, filter, db.PageLink{PageSize: maxGathered, TextSearch: textSearch})
	if err != nil {
		return listedAlarms{}, err
	}
	if page.HasNext {
		return listedAlarms{}, model.Invalidf("with this sort key, or with over %d entities, a query can take %d alarms, not %d: narrow it by statusList or timeWindow",
			maxNamed, maxGathered, page.TotalElements)
	}
	return r.place(ctx, m, page.Data, filter.Propagated)
}

// place lists each alarm under its originator, or else the first entity that it has spread to. It drops an alarm with neither in m.
func (r *run) place(ctx context.Context, m *matches, alarms []alarm.Info, propagated bool) (listedAlarms, error) {
	var spread map[uuid.UUID][]uuid.UUID
	if propagated {
		var err error
		if spread, err = r.spreadOf(ctx, alarms); err != nil {
			return listedAlarms{}, err
		}
	}
	var kept, places []int
	for i := range alarms {
		for _, id := range append([]uuid.UUID{alarms[i].Originator.ID}, spread[alarms[i].ID.ID]...) {
			if at, ok := slices.BinarySearchFunc(m.rows, id, (*row).compareID); ok {
				kept, places = append(kept, i), append(places, at)
				break
			}
		}
	}
	return listedAlarms{pick(alarms, kept), m.pick(places)}, nil
}

// spreadOf gives the entities that each alarm has been propagated to.
func (r *run) spreadOf(ctx context.Context, alarms []alarm.Info) (map[uuid.UUID][]uuid.UUID, error) {
	ids := make([]uuid.UUID, len(alarms))
	for i := range alarms {
		ids[i] = alarms[i].ID.ID
	}
	spread := map[uuid.UUID][]uuid.UUID{}
	var id, entity uuid.UUID
	for batch := range slices.Chunk(ids, batchSize) {
		query := r.sources.DB.Read(ctx).Table("alarm_propagation").Select("alarm_id, entity_id").Where("alarm_id IN ?", batch).Order("entity_id")
		if err := scan(query, []any{&id, &entity}, func() { spread[id] = append(spread[id], entity) }); err != nil {
			return nil, fmt.Errorf("read where alarms have spread: %w", err)
		}
	}
	return spread, nil
}
