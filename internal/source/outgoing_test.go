package source

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestBrokerThatIsSlowToReadIsNotGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		out := outgoing{conn: ours, abort: ours.Close}
		for _, packet := range []string{"one ", "two ", "three"} {
			if err := out.write([]byte(packet)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
		read := make([]byte, len("one two three"))
		if _, err := io.ReadFull(theirs, read); err != nil || string(read) != "one two three" {
			t.Errorf("the broker read %q, %v", read, err)
		}

		var err error
		for range 4 {
			synctest.Wait()
			err = out.write(make([]byte, maxUnsentBytes))
		}
		if !errors.Is(err, errNotReading) {
			t.Errorf("past the limit: %v", err)
		}
	})
}
