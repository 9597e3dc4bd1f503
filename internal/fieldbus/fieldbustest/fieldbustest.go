// Package fieldbustest stands a pseudo-terminal in for the unit at the end of a serial cable.
package fieldbustest

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
)

// Cable is a port that can be plugged in and pulled out.
type Cable struct {
	// Path is what to declare as the port's path. It exists while the cable is plugged in.
	Path string

	t         testing.TB
	unit, tty *os.File
}

// NewCable gives a cable that is not plugged in yet.
func NewCable(t testing.TB) *Cable {
	c := &Cable{Path: filepath.Join(t.TempDir(), "ttyUSB0"), t: t}
	t.Cleanup(c.Unplug)
	return c
}

// Plug connects a new unit. It skips the test where there are no pseudo-terminals.
func (c *Cable) Plug() {
	c.t.Helper()
	var err error
	if c.unit, c.tty, err = pty.Open(); err != nil {
		c.t.Skipf("no pseudo-terminal: %v", err)
	}
	if err := os.Symlink(c.tty.Name(), c.Path); err != nil {
		c.t.Fatal(err)
	}
}

// Unplug makes the port vanish, if it is there.
func (c *Cable) Unplug() {
	_, _, _ = os.Remove(c.Path), c.unit.Close(), c.tty.Close()
}

// Read gives the next bytes that the unit receives, and fails the test if they do not come.
func (c *Cable) Read(count int) string {
	c.t.Helper()
	unit, received, done := c.unit, make([]byte, count), make(chan error, 1)
	go func() {
		_, err := io.ReadFull(unit, received)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			c.t.Fatalf("read from the cable: %v", err)
		}
	case <-time.After(20 * time.Second):
		c.t.Fatalf("%d bytes did not arrive", count)
	}
	return string(received)
}

// Expect fails the test unless want is what the unit receives next.
func (c *Cable) Expect(want string) {
	c.t.Helper()
	if got := c.Read(len(want)); got != want {
		c.t.Fatalf("the unit received %q; want %q", got, want)
	}
}

// Collect has the unit take all that comes, and gives a function that tells what has.
func (c *Cable) Collect() func() string {
	var mu sync.Mutex
	var received strings.Builder
	go func(unit *os.File) {
		for buffer := make([]byte, 4096); ; {
			count, err := unit.Read(buffer)
			if err != nil {
				return
			}
			mu.Lock()
			received.Write(buffer[:count])
			mu.Unlock()
		}
	}(c.unit)
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return received.String()
	}
}
