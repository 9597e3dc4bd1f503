package mqtt

import (
	"math"
	"sync/atomic"
	"time"
)

// The watchdog looks four times a keep-alive period, and allows one and a half periods.
const (
	looksPerPeriod = 4
	maxQuietLooks  = 6
)

// watchdog ends a connection that makes no progress, whether the client is
// silent or we have stopped reading it. Unlike a read deadline it costs nothing a packet.
type watchdog struct {
	quietLooks atomic.Int32
	timer      *time.Timer
}

func (w *watchdog) start(keepAlive time.Duration, expire func()) {
	interval := keepAlive / looksPerPeriod
	w.timer = time.AfterFunc(math.MaxInt64, func() {
		if w.quietLooks.Add(1) > maxQuietLooks {
			expire()
			return
		}
		w.timer.Reset(interval)
	})
	w.timer.Reset(interval) // only now, since the function reads w.timer
}

func (w *watchdog) feed() {
	if w.quietLooks.Load() != 0 {
		w.quietLooks.Store(0)
	}
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
