package topic

import (
	"slices"
	"testing"
)

// sequences gives all texts of one to depth levels.
func sequences(depth int, levels ...string) []string {
	all := slices.Clone(levels)
	if depth > 1 {
		for _, rest := range sequences(depth-1, levels...) {
			for _, level := range levels {
				all = append(all, level+"/"+rest)
			}
		}
	}
	return all
}

func TestFiltersOverlapIfATopicMatchesBoth(t *testing.T) {
	filters := slices.DeleteFunc(sequences(3, "a", "", "+", "#"), func(filter string) bool { return CheckFilter(filter) != nil })
	topics := sequences(4, "a", "", "b")
	for _, a := range filters {
		for _, b := range filters {
			want := slices.ContainsFunc(topics, func(topic string) bool { return Matches(a, topic) && Matches(b, topic) })
			if Overlap(a, b) != want {
				t.Errorf("Overlap(%q, %q) = %t", a, b, !want)
			}
		}
	}
}
