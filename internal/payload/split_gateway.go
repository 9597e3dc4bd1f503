package payload

import (
	"cmp"
	"strings"
)

// splitDevices appends a Part for each member of a gateway's message. A member
// with bad syntax costs only itself, if its brackets and quotes show where it ends.
func (s *scanner) splitDevices(parts []Part) []Part {
	first := len(parts)
	// The first sure parts precede all damage, which starts at doubtFrom.
	sure, doubtFrom := first, -1
	for more := s.enter('}'); more; {
		start := s.pos
		code, intact := s.deviceMember()
		if !intact && doubtFrom < 0 {
			sure, doubtFrom = len(parts), start
		}
		end := s.pos
		more = s.advance('}')
		part := Part{Code: code, Payload: s.source}
		if more || len(parts) > first {
			// Where a member is missing, the part shows the stray comma.
			part.Payload = "{" + cmp.Or(strings.TrimLeft(s.source[start:end], " \t\r\n"), ",") + "}"
		}
		parts = append(parts, part)
	}
	switch {
	case s.finish() == nil && len(parts) > first:
		return parts
	case sure == first:
		return append(parts[:first], Part{Payload: s.source})
	default:
		// The message does not end as it should, so what seemed members after the damage may be pieces of one.
		return append(parts[:sure], Part{Payload: "{" + s.source[doubtFrom:]})
	}
}

// deviceMember steps to the end of a member, and gives its name if that can be read.
func (s *scanner) deviceMember() (code string, intact bool) {
	start, depth := s.pos, s.depth
	if name := s.key(); s.err == nil {
		code, _ = s.text(name)
	}
	if s.value(); s.err == nil && endsMember(s.peek()) {
		return code, true
	}
	s.pos, s.depth, s.err = start, depth, nil
	s.skipDamaged()
	return code, false
}

func endsMember(c byte) bool { return c == ',' || c == ';' || c == '}' }

// skipDamaged finds the end of a member by its brackets and quotes alone, or fails.
func (s *scanner) skipDamaged() {
	var closers []byte
	for c := s.peek(); s.pos < len(s.source) && (len(closers) > 0 || !endsMember(c)); c = s.peek() {
		switch c {
		case '"', '\'':
			s.quoted(c)
			continue
		case '{':
			closers = append(closers, '}')
		case '[':
			closers = append(closers, ']')
		case '}', ']':
			if len(closers) == 0 || closers[len(closers)-1] != c {
				s.fail("the brackets do not match")
				return
			}
			closers = closers[:len(closers)-1]
		}
		// A word is passed whole, since an apostrophe inside one starts no text.
		for s.pos++; !endsWord[c] && s.pos < len(s.source) && !endsWord[s.source[s.pos]]; {
			s.pos++
		}
	}
}
