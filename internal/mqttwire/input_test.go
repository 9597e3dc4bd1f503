package mqttwire

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestInputGivesTheStreamUnchanged(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	anySize := func() int { return 1 + random.IntN(1<<random.IntN(18)) }
	stream := make([]byte, 16<<20)
	_, _ = source.Read(stream)
	socket := bytes.NewReader(stream)
	in := Input{read: func(p []byte) (int, error) { return socket.Read(p[:min(len(p), anySize())]) }}
	for n := anySize(); n <= len(stream); stream, n = stream[n:], anySize() {
		if random.IntN(4) == 0 {
			if err := in.Skip(n); err != nil {
				t.Fatal(err)
			}
		} else if got, err := in.Take(n); err != nil || !bytes.Equal(got, stream[:n]) {
			t.Fatalf("take(%d) gave other bytes, %d before the end: %v", n, len(stream), err)
		}
	}
}

func TestShrinkKeepsWhatIsUnread(t *testing.T) {
	in := NewInput(bytes.NewReader(append(make([]byte, 5000), "last"...)).Read)
	_, _ = in.Take(5000)
	_ = in.Await()
	in.Shrink()
	if got, err := in.Take(4); string(got) != "last" {
		t.Errorf("Take() = %q, %v", got, err)
	}
	if in.Shrink(); len(in.buffer) > minReadAhead {
		t.Errorf("the buffer has %d bytes", len(in.buffer))
	}
}

func TestInputShrinksAfterABurst(t *testing.T) {
	arriving := 1 << 20
	in := Input{read: func(p []byte) (int, error) { return min(len(p), arriving), nil }}
	_, _ = in.Take(arriving)
	arriving = 2
	for range 20 {
		_, _ = in.Take(arriving)
	}
	if len(in.buffer) != minReadAhead {
		t.Errorf("the buffer has %d bytes, want %d", len(in.buffer), minReadAhead)
	}
}
