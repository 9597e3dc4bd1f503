package payload

import "github.com/millrace/millrace/internal/model"

// Part is the share of a message that is about one device.
type Part struct{ Code, Payload string }

// Split appends one Part for each envelope of a FormPlant message or member of
// a gateway's. Parse takes each Payload, and gives the same Code or an error.
// What cannot be split is one Part with no Code, so nothing is lost.
// Split looks only at syntax, and at no more of it than it must.
func Split(dst []Part, form Form, payload string, limits model.Limits) []Part {
	var s scanner
	s.reset(payload, limits)
	parts := dst
	switch first := s.peek(); {
	case form == FormPlant && first == '{':
		return append(dst, Part{Code: s.findCode(), Payload: payload})
	case form == FormPlant && first == '[':
		parts = s.splitEnvelopes(dst, limits)
	case form.OfGateway() && first == '{':
		return s.splitDevices(dst)
	}
	if len(parts) == len(dst) || s.finish() != nil {
		return append(dst, Part{Payload: payload})
	}
	return parts
}

// peekCode gives the device code of a plant envelope, even of a broken one.
func peekCode(envelope string, limits model.Limits) string {
	var s scanner
	if s.reset(envelope, limits); s.peek() != '{' {
		return ""
	}
	return s.findCode()
}

func (s *scanner) findCode() string {
	for more := s.enter('}'); more; more = s.advance('}') {
		if key, value := s.key(), s.value(); s.err == nil && s.says(key, memberCode) {
			if value.kind == kindWord && s.pos == len(s.source) {
				break // cut short, so perhaps the start of another device's code
			}
			return s.label(value)
		}
	}
	return ""
}

func (s *scanner) splitEnvelopes(parts []Part, limits model.Limits) []Part {
	for more := s.enter(']'); more; more = s.advance(']') {
		if element := s.element(); s.err == nil && element.end > element.start {
			envelope := s.raw(element)
			parts = append(parts, Part{Code: peekCode(envelope, limits), Payload: envelope})
		}
	}
	return parts
}
