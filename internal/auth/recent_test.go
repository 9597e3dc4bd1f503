package auth

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/db"
)

func TestRecentOperatorsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recent recentOperators
		expect := func(header string, want bool) {
			t.Helper()
			if _, got := recent.find(header); got != want {
				t.Errorf("whether the %s key is remembered: %v; want %v", header, got, want)
			}
		}
		operator := account{User: User{Operator: true}}
		recent.note("lasting", operator, nil)
		recent.note("lasting", account{}, db.ErrUnavailable)
		recent.note("refused", operator, nil)
		recent.note("refused", account{}, errExpired)
		operator.Expires = time.Now().Add(time.Minute).UnixMilli()
		recent.note("brief", operator, nil)
		expect("brief", true)
		expect("refused", false)
		time.Sleep(time.Minute)
		expect("brief", false)
		expect("lasting", true)
		time.Sleep(recentFor)
		expect("lasting", false)
	})
}
