package pebbleseries

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
)

func TestDeletionsSurvivePowerLoss(t *testing.T) {
	// The last bytes of this id leave no room for a greater one.
	fs, pump, gone := vfs.NewCrashableMem(), uuid.New(), uuid.MustParse("00000000-0000-0000-0000-00000000ffff")
	store, points := openAt(t, dir, fs), make([]series.Point, stepChunks*chunkPoints+2)
	for i := range points {
		points[i] = series.Point{Time: int64(i), Value: model.Int(int64(i))}
	}
	seriestest.Write(t, store, pump, "rpm", points...)
	seriestest.Delete(t, store, pump, series.Selection{"rpm": {{From: 1, To: int64(len(points)) - 1}}})
	seriestest.Expect(t, openAt(t, dir, fs.CrashClone(vfs.CrashCloneCfg{})), seriestest.Everything(pump, "rpm"), points[0], points[len(points)-1])

	seriestest.Write(t, store, gone, "rpm", points[0])
	check(t, store.Drop(t.Context(), gone))
	seriestest.Expect(t, openAt(t, dir, fs.CrashClone(vfs.CrashCloneCfg{})), seriestest.Everything(gone, "rpm"))
}

func TestDeletingSealedPointsSealsNothing(t *testing.T) {
	store, pump := openAt(t, dir, vfs.NewMem()), uuid.New()
	points := []series.Point{{Time: 1, Value: model.Int(1)}, {Time: 9, Value: model.Int(9)}}
	seriestest.Write(t, store, pump, "rpm", points[0])
	sealNow(t, store)
	seriestest.Write(t, store, pump, "rpm", points[1])
	seriestest.Delete(t, store, pump, series.Selection{"rpm": {{From: 0, To: 5}}})
	check(t, store.Drop(t.Context(), uuid.New()))
	if !store.inHeads(pump) {
		t.Error("the head was sealed")
	}
	seriestest.Expect(t, store, seriestest.Everything(pump, "rpm"), points[1])
}
