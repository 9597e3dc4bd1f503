package activity

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/db"
)

const (
	// keptSpans bounds the table. Silence from before so many restarts is not counted.
	keptSpans = 100
	// saveEvery is how much silence a crash may leave uncounted, beyond the length of a round.
	saveEvery = 60_000
)

// span is a time in which Millrace would have noticed any activity.
type span struct{ Began, Ended int64 }

// vigil is the time that counts as silence. It leaves out when Millrace was down or blind, and the reports that are still to come.
type vigil struct {
	// past is oldest first.
	past    []span
	present span
	savedAt int64
}

func loadVigil(ctx context.Context, database db.DB, now int64) (vigil, error) {
	v := vigil{present: span{now, now}, savedAt: now}
	return v, database.Read(ctx).Table("activity_span").Order("began").Find(&v.past).Error
}

func (v *vigil) extend(through int64) { v.present.Ended = max(v.present.Ended, through) }

// interrupt leaves out the time from the last extension until now.
func (v *vigil) interrupt(now int64) {
	if v.present.Ended > v.present.Began {
		v.past = append(v.past[max(0, len(v.past)-keptSpans):], v.present)
	}
	v.present = span{now, now}
}

// outlasts tells whether a silence that began at a time has reached a length.
func (v *vigil) outlasts(since, length int64) bool {
	if v.present.Ended-since < length {
		return false
	}
	length -= v.present.after(since)
	for _, earlier := range slices.Backward(v.past) {
		if length <= 0 || earlier.Ended <= since {
			break
		}
		length -= earlier.after(since)
	}
	return length <= 0
}

func (s span) after(since int64) int64 { return max(0, s.Ended-max(s.Began, since)) }

// save is for a span whose activity has all been written. Otherwise a restart would take busy devices for silent ones.
func (s span) save(tx *db.Tx) error {
	if s.Ended == s.Began {
		return nil
	}
	_, err := tx.Run("INSERT INTO activity_span VALUES (?, ?) ON CONFLICT (began) DO UPDATE SET ended = excluded.ended", s.Began, s.Ended)
	if err == nil {
		_, err = tx.Run("DELETE FROM activity_span WHERE began NOT IN (SELECT began FROM activity_span ORDER BY began DESC LIMIT ?)", int64(keptSpans))
	}
	if err != nil {
		return fmt.Errorf("save how long devices have been listened to: %w", err)
	}
	return nil
}
