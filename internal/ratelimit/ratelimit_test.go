package ratelimit

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{"": "", "0": "", "100:1": "100:1", "100 : 1, 2000:60": "100:1,2000:60"} {
		if got, err := Parse(text); err != nil || got.String() != want {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"100", "0:1", "1:0", "-1:1", "1.5:1", "1:1,", "1:1:1", "2147483648:1", strings.Repeat("1:1,", maxBands) + "1:1"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %q, want an error", text, got)
		}
	}
}

func TestEveryBandHoldsAndARefusalTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := Parse("10:1,15:15")
		l := r.NewLimiter()
		for i, step := range []struct {
			n    int
			wait time.Duration
		}{{10, 0}, {5, 500 * time.Millisecond}, {5, 0}, {3, 2500 * time.Millisecond}, {3, 0}} {
			wait := l.Delay(step.n)
			if allowed := l.Allow(step.n); (wait-step.wait).Abs() > time.Microsecond || allowed != (step.wait == 0) {
				t.Fatalf("step %d: Delay(%d) = %s and Allow = %t, want a wait of %s", i, step.n, wait, allowed, step.wait)
			}
			time.Sleep(wait)
		}
		if time.Sleep(time.Minute); l.Allow(11) || !l.Full() {
			t.Error("more than a band's count was taken")
		}
	})
}

func TestADebtIsPaidOffOrReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := Parse("8:1,16:16")
		l := r.NewLimiter()
		if wait := l.Borrow(20); wait != 4*time.Second || l.Delay(1) != 5*time.Second || l.Capacity() != 8 {
			t.Fatalf("Borrow(20) = %s, and then Delay(1) = %s", wait, l.Delay(1))
		}
		if l.Return(12); l.Delay(1000) != 8*time.Second || l.Full() {
			t.Fatalf("after Return(12), Delay(1000) = %s", l.Delay(1000))
		}
		if time.Sleep(8 * time.Second); !l.Full() {
			t.Error("the limiter has not filled")
		}
	})
}

func TestNoLimitAllowsAll(t *testing.T) {
	if l := (Rate{}).NewLimiter(); l != nil || !l.Allow(1<<30) {
		t.Errorf("the limiter of no limit is %v", l)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("100:1, 2000:60")
	f.Fuzz(func(t *testing.T, text string) {
		r, _ := Parse(text)
		if again, err := Parse(r.String()); err != nil || again.String() != r.String() || !r.NewLimiter().Allow(1) {
			t.Errorf("%q is read as %q, and that as %q, %v", text, r, again, err)
		}
	})
}
