package bench

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// precisionBits splits each doubling into 128 buckets, for an error under 1%.
const precisionBits = 7

// histogram counts durations from many goroutines, in fixed memory.
type histogram struct {
	buckets [(64 - precisionBits) << precisionBits]atomic.Int64
}

func (h *histogram) record(d time.Duration) {
	nanos := uint64(max(d, 0))
	shift := max(bits.Len64(nanos)-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(nanos>>shift)].Add(1)
}

// upperBound is the longest duration that record puts in the bucket.
func upperBound(bucket int) time.Duration {
	shift := max(bucket>>precisionBits-1, 0)
	return time.Duration(bucket-shift<<precisionBits+1)<<shift - 1
}

func (h *histogram) samples() (count int64) {
	for i := range h.buckets {
		count += h.buckets[i].Load()
	}
	return count
}

func (h *histogram) quantileMs(q float64) float64 {
	remaining, bucket := int64(math.Ceil(q*float64(h.samples()))), 0
	for ; remaining > h.buckets[bucket].Load(); bucket++ {
		remaining -= h.buckets[bucket].Load()
	}
	return milliseconds(upperBound(bucket))
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }

func (h *histogram) summary() Latency {
	return Latency{Samples: h.samples(), P50Ms: h.quantileMs(0.5), P99Ms: h.quantileMs(0.99), MaxMs: h.quantileMs(1)}
}
