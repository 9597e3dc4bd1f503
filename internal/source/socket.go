package source

import "net"

// roundBytes is the most that is read for one fsync and one write of acknowledgements.
const roundBytes = 1 << 20

// socket reads a TCP connection in large pieces. It lies below TLS, which
// hands over one record at a time and so cannot tell when input has run out.
type socket struct {
	net.Conn
	// beforeRead, if set, is called when all input has been used up.
	// It is told whether the last read may have left more behind.
	beforeRead func(behind bool) error

	buffer     []byte
	start, end int
}

func newSocket(tcp net.Conn) *socket { return &socket{Conn: tcp, buffer: make([]byte, roundBytes)} }

func (s *socket) Read(p []byte) (n int, err error) {
	if s.start == s.end {
		if s.beforeRead != nil {
			if err := s.beforeRead(s.end == len(s.buffer)); err != nil {
				return 0, err
			}
		}
		s.start = 0
		if s.end, err = s.Conn.Read(s.buffer); s.end == 0 {
			return 0, err
		}
	}
	n = copy(p, s.buffer[s.start:s.end])
	s.start += n
	return n, nil
}
