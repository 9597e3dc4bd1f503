package payload

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxNotes        = 8
	excerptRunes    = 40
	maxExcerptBytes = (excerptRunes + 1) * utf8.UTFMax
)

// notes collects remarks on single keys, in bounded space.
type notes struct {
	kept    []note
	omitted int
	// firstLoss is the first reading that was not stored. Only ParseRequest reads it, on a Parser of its own.
	firstLoss note
}

// note is put into words only if it is kept.
type note struct{ key, reason, outcome string }

const notStored = ", so it is not stored"

func (n *notes) add(key, reason, outcome string) {
	if outcome == notStored && n.firstLoss == (note{}) {
		n.firstLoss = note{strings.Clone(key[:min(len(key), maxExcerptBytes)]), reason, outcome}
	}
	switch added := (note{key, reason, outcome}); {
	case slices.Contains(n.kept, added):
	case len(n.kept) < maxNotes:
		n.kept = append(n.kept, added)
	default:
		n.omitted++
	}
}

// drain appends the notes to texts and forgets them.
func (n *notes) drain(texts []string) []string {
	for _, kept := range n.kept {
		texts = append(texts, excerpt(kept.key)+" "+kept.reason+kept.outcome)
	}
	if n.omitted > 0 {
		texts = append(texts, "and "+strconv.Itoa(n.omitted)+" more")
	}
	clear(n.kept)
	n.kept, n.omitted = n.kept[:0], 0
	return texts
}

// excerpt makes a sender's text safe to show: short, quoted and printable.
func excerpt(text string) string {
	count := 0
	for offset := range text {
		if count++; count > excerptRunes {
			return strconv.Quote(text[:offset]) + "..."
		}
	}
	return strconv.Quote(text)
}
