package mongoarchive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/report"
)

// bucketBytes, in report.Raw.Size, is what a writer holds in memory and what finding one report has to search.
const bucketBytes = 768 << 10

// Append writes the reports that are newer than the lane's newest bucket.
//
// A bucket's id names the report that it follows. So when the insert of an
// earlier call arrives late, it and this call's cannot both succeed, however
// differently they are cut; and each lane is one chain without gaps or repeats.
func (s *Store) Append(ctx context.Context, lane uint16, reports iter.Seq2[report.Raw, error]) error {
	return archive.Append(ctx, &appender{store: s, lane: lane}, lane, reports)
}

// appender is an archive.Appender.
type appender struct {
	store    *Store
	lane     uint16
	archived int64 // arrival of the newest report that is stored
	pending  []report.Raw
	size     int
	encoder  encoder
}

func (a *appender) Newest() int64 { return a.archived }

func (a *appender) Add(ctx context.Context, raw report.Raw) error {
	if a.pending, a.size = append(a.pending, raw), a.size+raw.Size(); a.size < bucketBytes {
		return nil
	}
	return a.Flush(ctx)
}

func (a *appender) Begin(ctx context.Context, _ int64) error {
	if err := a.store.exchange(ctx, a.store.createIndexes); err != nil {
		return err
	}
	return a.store.exchange(ctx, a.findEnd)
}

// findEnd reads where the lane's chain ends.
func (a *appender) findEnd(ctx context.Context) error {
	a.archived = archive.Never
	document, err := a.store.buckets.FindOne(ctx, bson.M{"lane": a.lane},
		options.FindOne().SetSort(bson.M{"last": -1}).SetProjection(bson.M{"format": 1, "last": 1})).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	} else if err != nil {
		return err
	}
	newest, err := decodeBucket(document)
	if err != nil {
		return err
	}
	a.archived = newest.last.Arrived
	// The call that wrote it may have ended before it was durable.
	found, err := a.store.touch(ctx, newest.id)
	if err == nil && !found {
		return errors.New("the newest document has just been removed")
	}
	return err
}

func (a *appender) Flush(ctx context.Context) error {
	for len(a.pending) > 0 {
		after := a.archived
		err := a.insert(ctx)
		if mongo.IsDuplicateKeyError(err) {
			if findErr := a.store.exchange(ctx, a.findEnd); findErr != nil || a.archived > after {
				err = findErr
			}
		}
		if err != nil {
			return err
		}
		a.pending = slices.DeleteFunc(a.pending, func(raw report.Raw) bool { return raw.Trace.Arrived <= a.archived })
	}
	a.size = 0
	return nil
}

func (a *appender) insert(ctx context.Context) error {
	document, pieces := a.encoder.bucket(fmt.Sprintf("%d/%d", a.lane, max(a.archived, 0)), a.pending)
	for _, p := range pieces {
		err := a.store.exchange(ctx, func(ctx context.Context) error {
			_, err := a.store.pieces.ReplaceOne(ctx, bson.M{"_id": p.id}, p.document(), options.Replace().SetUpsert(true))
			return err
		})
		if err != nil {
			return err
		}
	}
	return a.store.exchange(ctx, func(ctx context.Context) error {
		_, err := a.store.buckets.InsertOne(ctx, document)
		if err == nil {
			a.archived = a.pending[len(a.pending)-1].Trace.Arrived
		}
		return err
	})
}
