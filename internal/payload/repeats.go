package payload

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/millrace/millrace/internal/model"
)

// Up to this many readings, comparing each pair is faster than hashing.
const fewReadings = 12

// The seed is random, so that no sender can choose keys that collide.
var repeatSeed = maphash.MakeSeed()

// dropRepeats leaves one reading for each key and time, in the place of the
// first and with the value of the last.
func (p *Parser) dropRepeats(readings []model.Reading) []model.Reading {
	hashed := len(readings) > fewReadings
	if hashed {
		size := 2 << bits.Len(uint(len(readings)))
		p.slots = slices.Grow(p.slots[:0], size)[:size]
		clear(p.slots)
	}
	kept := 0
	for i := range readings {
		reading := &readings[i]
		var place int
		if hashed {
			place = placeByHash(p.slots, readings[:kept], reading)
		} else {
			place = placeBySearch(readings[:kept], reading)
		}
		if place == kept {
			kept++
		} else if readings[place].Value != reading.Value {
			p.notes.add(reading.Key, "has several values at one time", ", so the last is stored")
		}
		if place != i {
			readings[place] = *reading
		}
	}
	return readings[:kept]
}

// placeBySearch finds the reading that r repeats, or else gives len(kept).
func placeBySearch(kept []model.Reading, r *model.Reading) int {
	for i := range kept {
		if samePoint(&kept[i], r) {
			return i
		}
	}
	return len(kept)
}

// placeByHash does the same with an open-addressed table of indexes plus one.
// A map would take several times as long, and cost its largest size to clear.
func placeByHash(slots []int32, kept []model.Reading, r *model.Reading) int {
	mask := uint64(len(slots) - 1)
	for i := maphash.String(repeatSeed, r.Key) ^ maphash.Comparable(repeatSeed, r.Time); ; i++ {
		slot := &slots[i&mask]
		if *slot == 0 {
			*slot = int32(len(kept)) + 1
			return len(kept)
		}
		if samePoint(&kept[*slot-1], r) {
			return int(*slot - 1)
		}
	}
}

func samePoint(a, b *model.Reading) bool { return a.Time == b.Time && a.Key == b.Key }
