package db

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// slowSession takes a second to begin, and keeps a log.
type slowSession struct {
	log  []string
	down error
}

func (s *slowSession) Begin() (*Tx, error) {
	time.Sleep(time.Second)
	return &Tx{}, s.down
}

func (s *slowSession) Commit() error {
	s.log = append(s.log, "commit")
	return nil
}

func (*slowSession) Rollback()    {}
func (*slowSession) Close() error { return nil }

func TestPeopleGoFirstAndThePipelineSharesATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := &slowSession{}
		w := StartWriter(t.Context(), session)
		for _, name := range []string{"lane1", "lane2", "lane3", "person1", "person2"} {
			write := w.WriteBehind
			if strings.HasPrefix(name, "person") {
				write = w.Write
			}
			go func() {
				_ = write(t.Context(), func(*Tx) error { session.log = append(session.log, name); return nil })
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		const want = "lane1 commit person1 commit person2 commit lane2 lane3 commit"
		if err := w.Close(); err != nil || strings.Join(session.log, " ") != want {
			t.Errorf("the order is %v, with error %v; want %s", session.log, err, want)
		}
	})
}

func TestTimeoutsDoNotAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := StartWriter(t.Context(), &slowSession{down: ErrUnavailable}), time.Now()
		defer w.Close()
		results := make(chan error)
		for range 3 * maxGroup {
			go func() { results <- w.Write(t.Context(), nil) }()
		}
		for range 3 * maxGroup {
			if err := <-results; !errors.Is(err, ErrUnavailable) || time.Since(start) > time.Second {
				t.Errorf("error %v after %v", err, time.Since(start))
			}
		}
	})
}

func TestChangeOfACallerWhoHasLeftIsNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := StartWriter(t.Context(), &slowSession{})
		defer w.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := w.Write(ctx, func(*Tx) error { t.Error("it was run"); return nil }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error %v, want the context's", err)
		}
	})
}
