package mongoarchive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/millrace/millrace/internal/archive"
)

// rosterPage is how many buckets' rosters are read in one exchange.
const rosterPage = 256

// query is as much of a filter as the server applies, to spare the transfer. Filter.Matches has the last word.
type query struct {
	filter archive.Filter
	// lines are looked for in the rosters, if there are any.
	lines [][]byte
	// conditions select the reports within a bucket.
	conditions bson.A
}

func newQuery(filter archive.Filter) *query {
	q := &query{filter: filter, lines: rosterLines(filter)}
	if filter.From > 0 {
		q.require("$gte", "trace", firstTraceAt(filter.From))
	}
	if filter.To != 0 {
		q.require("$lt", "trace", firstTraceAt(filter.To))
	}
	if filter.Tenant != uuid.Nil {
		q.require("$eq", "tenant", idValue(filter.Tenant))
	}
	if len(q.lines) > 0 && len(filter.Code) <= inlineBytes {
		q.selectDevices()
	}
	return q
}

func (q *query) selectDevices() {
	ids := bson.A{}
	for _, id := range q.filter.Devices {
		ids = append(ids, idValue(id))
	}
	alternatives := bson.A{condition("$in", "device", ids)}
	if code := q.filter.Code; code != "" {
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

// ended tells whether nothing that arrives at or after from can match.
func (q *query) ended(from int64) bool {
	return from == math.MaxInt64 || q.filter.To != 0 && from >= q.filter.To
}

// nextBucket gives the first of a lane's buckets that ends at or after from, or nil.
func (s *Store) nextBucket(ctx context.Context, q *query, lane uint16, from int64) (document bson.Raw, err error) {
	fields := bson.M{"format": 1, "last": 1, "reports": 1}
	if len(q.conditions) > 0 {
		fields["reports"] = bson.M{"$filter": bson.M{"input": "$reports", "cond": bson.M{"$and": q.conditions}}}
	}
	err = s.withIndexes(ctx, func(ctx context.Context) (err error) {
		document, err = s.buckets.FindOne(ctx, endingFrom(lane, from),
			options.FindOne().SetSort(ascending("last")).SetHint(byLane).SetProjection(fields)).Raw()
		if errors.Is(err, mongo.ErrNoDocuments) {
			return nil
		}
		return err
	})
	return document, err
}

func endingFrom(lane uint16, from int64) bson.M {
	return bson.M{"lane": lane, "last": bson.M{"$gte": firstTraceAt(from)}}
}

// searchRosters reads a page of the index. It gives the last arrival of each
// bucket that lists a wanted device, and where the next page begins.
func (s *Store) searchRosters(ctx context.Context, q *query, lane uint16, from int64) (ends []int64, next int64, err error) {
	where := endingFrom(lane, from)
	where["to"] = bson.M{"$gte": time.Unix(0, from)}
	err = s.withIndexes(ctx, func(ctx context.Context) error {
		rosters, err := s.buckets.Find(ctx, where, options.Find().SetSort(ascending("to", "last")).SetHint(byTimeAndDevice).
			SetProjection(bson.M{"_id": 0, "last": 1, "devices": 1}).SetLimit(rosterPage).SetBatchSize(rosterPage))
		if err != nil {
			return err
		}
		defer rosters.Close(ctx)
		for next = from; !q.ended(next) && rosters.Next(ctx); {
			b, err := decodeBucket(rosters.Current)
			if err != nil {
				return err
			}
			roster := rosters.Current.Lookup("devices").Value
			if next = b.last.Arrived + 1; slices.ContainsFunc(q.lines, func(line []byte) bool { return bytes.Contains(roster, line) }) {
				ends = append(ends, b.last.Arrived)
			}
		}
		if next == from {
			next = math.MaxInt64
		}
		return rosters.Err()
	})
	return ends, next, err
}

// withIndexes runs a query again if the server refuses its hint, as it does when an index has been dropped.
func (s *Store) withIndexes(ctx context.Context, find func(context.Context) error) error {
	if err := s.exchange(ctx, find); !hasCode(err, codeBadValue) {
		return err
	}
	if err := s.exchange(ctx, s.createIndexes); err != nil {
		return err
	}
	return s.exchange(ctx, find)
}
