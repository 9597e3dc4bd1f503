package model

// Reading is one value of one key at one time. Its strings may point into a
// large buffer: whoever keeps them clones them.
type Reading struct {
	Key   string
	Time  int64 // Unix nanoseconds
	Value Value
	// Quoted marks a number that was sent as text.
	Quoted bool
}

// Newest is a key's most recent reading.
type Newest struct {
	Time    int64 // Unix nanoseconds
	Arrived int64 // when its report reached Millrace
	Value   Value
}

// Supersedes tells whether n takes the place of held. A reading dated ahead
// ranks at its arrival, so that a fast clock cannot freeze a key; of two at
// one time, the one written later wins.
func (n Newest) Supersedes(held Newest) bool {
	rank, heldRank := min(n.Time, n.Arrived), min(held.Time, held.Arrived)
	return rank > heldRank || rank == heldRank && n.Time >= held.Time
}
