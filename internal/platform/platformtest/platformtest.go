// Package platformtest gives tests the real services on real stores.
package platformtest

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/latest/pebblelatest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/series/pebbleseries"
)

// Foundation makes empty stores that last as long as the test. Any array passes for alarm rules.
func Foundation(t testing.TB) platform.Foundation {
	t.Helper()
	history, seriesErr := pebbleseries.Open("series", vfs.NewMem())
	newest, latestErr := pebblelatest.Open("latest", vfs.NewMem())
	if err := errors.Join(seriesErr, latestErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = history.Close(), newest.Close() })
	return platform.Foundation{
		DB: dbtest.Open(t), Series: history, Latest: newest, Limits: model.DefaultLimits,
		CheckAlarms: func(alarms json.RawMessage) error {
			if alarms[0] != '[' {
				return model.Invalidf("profileData.alarms must be an array")
			}
			return nil
		},
	}
}

// Open starts the services, housekeeping included. Opening a foundation again stands for a restart.
func Open(t testing.TB, foundation platform.Foundation) *platform.Platform {
	t.Helper()
	opened, err := platform.Open(t.Context(), foundation)
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		opened.Housekeep(t.Context())
	}()
	t.Cleanup(func() { <-stopped })
	return opened
}
