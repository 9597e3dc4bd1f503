// Package topic holds MQTT's rules for topic filters.
package topic

import (
	"errors"
	"strings"
)

// CheckFilter tells why a filter's wildcards are misplaced. The error reads on from the field's name.
func CheckFilter(filter string) error {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && len(level) > 1 || level == "#" && i < len(levels)-1 {
			return errors.New("is malformed: + stands for one whole level, and # for the last")
		}
	}
	return nil
}

// Matches applies a filter that CheckFilter has passed.
func Matches(filter, topic string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, topicRest, topicGoesOn := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !topicGoesOn:
			return !filterGoesOn || filterRest == "#"
		case !filterGoesOn:
			return false
		}
		filter, topic = filterRest, topicRest
	}
}

// Overlap tells whether some topic matches both filters.
func Overlap(a, b string) bool {
	levelA, restA, aGoesOn := strings.Cut(a, "/")
	levelB, restB, bGoesOn := strings.Cut(b, "/")
	switch {
	case levelA == "#" || levelB == "#":
		return true
	case levelA != levelB && levelA != "+" && levelB != "+":
		return false
	case aGoesOn && bGoesOn:
		return Overlap(restA, restB)
	default:
		return aGoesOn == bGoesOn || restA == "#" || restB == "#"
	}
}
