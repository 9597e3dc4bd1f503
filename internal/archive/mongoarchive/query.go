package mongoarchive

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/millrace/millrace/internal/archive"
)

// maxIndexedDevices is below the 200 index ranges that the server merges in order. With more it would sort.
const maxIndexedDevices = 150

// query is as much of a filter as the server applies, to spare the transfer. Filter.Matches has the last word.
type query struct {
	filter archive.Filter
	// devices are looked up in the index, if there are any.
	devices bson.A
	// conditions select the reports within a bucket.
	conditions bson.A
}

func newQuery(filter archive.Filter) *query {
	q := &query{filter: filter}
	if filter.From > 0 {
		q.require("$gte", "trace", firstTraceAt(filter.From))
	}
	if filter.To != 0 {
		q.require("$lt", "trace", firstTraceAt(filter.To))
	}
	if filter.Tenant != uuid.Nil {
		q.require("$eq", "tenant", idValue(filter.Tenant))
	}
	if (filter.Code != "" || len(filter.Devices) > 0) && len(filter.Devices) <= maxIndexedDevices {
		q.selectDevices()
	}
	return q
}

func (q *query) selectDevices() {
	ids := bson.A{}
	for _, id := range q.filter.Devices {
		ids = append(ids, idValue(id))
	}
	q.devices = ids
	alternatives := bson.A{condition("$in", "device", ids)}
	if code := q.filter.Code; code != "" {
		q.devices = append(bson.A{textValue(indexed(code))}, ids...)
		if len(code) > inlineBytes {
			return
		}
		alternatives = append(alternatives, condition("$eq", "code", textValue(code)))
	}
	q.conditions = append(q.conditions, bson.M{"$or": alternatives})
}

func (q *query) require(operator, field string, value any) {
	q.conditions = append(q.conditions, condition(operator, field, value))
}

// condition compares a report's field with a value, which stays a value even if it begins with $.
func condition(operator, field string, value any) bson.M {
	return bson.M{operator: bson.A{"$$this." + field, bson.M{"$literal": value}}}
}

// firstTraceAt sorts between the trace ids before an arrival time and the others.
func firstTraceAt(arrived int64) string { return fmt.Sprintf("%016x", max(arrived, 0)) }

// nextBucket gives the first of a lane's buckets that may have a match at or after from, or nil.
func (s *Store) nextBucket(ctx context.Context, q *query, lane uint16, from int64) (document bson.Raw, err error) {
	where, index := bson.M{"lane": lane, "last": bson.M{"$gte": firstTraceAt(from)}}, byLane
	if len(q.devices) > 0 {
		where["devices"], index = bson.M{"$in": q.devices}, byDevice
	}
	fields := bson.M{"format": 1, "last": 1, "reports": 1}
	if len(q.conditions) > 0 {
		fields["reports"] = bson.M{"$filter": bson.M{"input": "$reports", "cond": bson.M{"$and": q.conditions}}}
	}
	find := func(ctx context.Context) (err error) {
		document, err = s.buckets.FindOne(ctx, where, options.FindOne().SetSort(ascending("last")).SetHint(index).SetProjection(fields)).Raw()
		if errors.Is(err, mongo.ErrNoDocuments) {
			return nil
		}
		return err
	}
	// The server refuses the hint when the index has been dropped.
	if err = s.exchange(ctx, find); hasCode(err, codeBadValue) {
		if err = s.exchange(ctx, s.createIndexes); err == nil {
			err = s.exchange(ctx, find)
		}
	}
	return document, err
}
