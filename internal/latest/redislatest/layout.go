package redislatest

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// Other programs depend on these names and on the JSON below.
const (
	valuesPrefix    = "millrace:latest:"
	namesPrefix     = "millrace:devices:"
	stampPrefix     = "millrace:stamp:"
	checkPrefix     = "millrace:check:"
	switchesChannel = "millrace:switches"
)

var typeNames = [...]string{
	model.KindNone: "null", model.KindBool: "boolean", model.KindInt: "long",
	model.KindFloat: "double", model.KindString: "string", model.KindJSON: "json",
}

func keyOf(prefix string, id uuid.UUID) string { return prefix + "{" + id.String() + "}" }

// idIn reads a key that keyOf made.
func idIn(key, prefix string) (uuid.UUID, bool) {
	id, err := uuid.Parse(strings.TrimPrefix(key, prefix))
	return id, err == nil && keyOf(prefix, id) == key
}

func appendValue(out []byte, newest model.Newest) []byte {
	out = append(out, `{"value":`...)
	value, _ := newest.Value.MarshalJSON() // which cannot fail
	out = append(append(out, value...), `,"type":"`...)
	out = append(append(out, typeNames[newest.Value.Kind()]...), `","ts":`...)
	out = append(strconv.AppendInt(out, newest.Time/int64(time.Millisecond), 10), `,"timeNs":`...)
	out = append(strconv.AppendInt(out, newest.Time, 10), `,"arrivedNs":`...)
	return append(strconv.AppendInt(out, newest.Arrived, 10), '}')
}

// timesIn reads the times of a value in Redis. It refuses one that cannot be
// ours, which must not hold a key back.
func timesIn(stored string) (model.Newest, bool) {
	var times struct{ TimeNs, ArrivedNs int64 }
	err := json.Unmarshal([]byte(stored), &times)
	return model.Newest{Time: times.TimeNs, Arrived: times.ArrivedNs},
		err == nil && times.ArrivedNs > 0 && times.ArrivedNs <= time.Now().UnixNano()
}
