package report

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTraceIDsSortAsTextAndCatchTypingErrors(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var previous TraceID
	for range 2000 {
		id := TraceID{Arrived: 1_800_000_000e9 + random.Int64N(5)*1000, Lane: uint16(random.IntN(4))}
		text := id.String()
		if parsed, err := ParseTraceID(strings.ToUpper(text)); parsed != id || err != nil || text != strings.ToLower(text) {
			t.Fatalf("%v is %s, which reads as %v, %v", id, text, parsed, err)
		}
		if previous.Before(id) != (previous.String() < text) {
			t.Fatalf("%v and %v sort differently as text", previous, id)
		}
		at := random.IntN(TraceIDLen)
		mistyped := text[:at] + string("0123456789abcdef"[random.IntN(16)]) + text[at+1:]
		if _, err := ParseTraceID(mistyped); (err == nil) != (mistyped == text) {
			t.Fatalf("%s in place of %s: %v", mistyped, text, err)
		}
		previous = id
	}
}
