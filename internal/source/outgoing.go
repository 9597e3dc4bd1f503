package source

import (
	"errors"
	"io"
	"sync"
)

// maxUnsentBytes is the acknowledgements of four million messages.
const maxUnsentBytes = 16 << 20

var errNotReading = errors.New("it does not read what is sent to it")

// outgoing writes to the broker without keeping anybody waiting. A busy
// Mosquitto reads one packet of each client in turn, so acknowledgements can
// fall minutes behind while messages still pour in. To give up on it then would
// only have it send them all again; a dead broker shows by its silence.
type outgoing struct {
	conn  io.Writer
	abort func() error

	mu      sync.Mutex
	unsent  []byte
	writing bool
	err     error
}

// write fails if an earlier write has. A failure ends the connection, which the reader notices.
func (o *outgoing) write(data []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.unsent) > maxUnsentBytes {
		o.fail(errNotReading)
	}
	if o.err != nil {
		return o.err
	}
	if o.unsent = append(o.unsent, data...); !o.writing {
		o.writing = true
		go o.drain()
	}
	return nil
}

func (o *outgoing) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.unsent) > 0 {
		data := o.unsent
		o.unsent = nil
		o.mu.Unlock()
		_, err := o.conn.Write(data)
		if o.mu.Lock(); err != nil {
			o.fail(err)
		}
	}
	o.writing = false
}

func (o *outgoing) fail(err error) {
	if o.err == nil {
		o.err, o.unsent = err, nil
		_ = o.abort() // nothing can follow half a packet
	}
}
