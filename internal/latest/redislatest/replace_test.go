package redislatest

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/latest/latesttest"
)

func TestWithoutRedisAWriteIsKeptAndAReplacementIsNot(t *testing.T) {
	t.Parallel()
	server, url, _ := start(t)
	store, pump := open(t, url), uuid.New()
	server.Stop()
	err := fleet{pump: nil}.report(t.Context(), store, 1)
	if _, behind := errors.AsType[latest.CopyError](err); !behind {
		t.Errorf("Write() = %v; want a CopyError", err)
	}
	if store.Replace(t.Context(), pump, []latest.Replacement{{Key: "count", Old: count(1)["count"]}}) == nil {
		t.Error("Replace() succeeded")
	}
	latesttest.Expect(t, store, pump, count(1))
}
