package pebblejournal

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/wire"
)

// format is the version of the keys and records described here.
//
//	'n'            the number of lanes
//	'f' lane       the first position, and an arrival time that no trimmed report exceeds
//	'r' lane end   a record: its first position, then the reports before position end
//
// A report is a flag byte, its arrival as the distance from the previous one,
// its sender, code and payload, and those other fields that the flags name.
const format = 1

const (
	newTenant = 1 << iota
	newTopic
	aboutSender
	aboutOther
	refused
	fromGateway
	withProfile
	codeInTopic
)

var lanesKey = []byte{'n'}

func laneKey(kind byte, lane int) []byte {
	return binary.BigEndian.AppendUint16(append(make([]byte, 0, 11), kind), uint16(lane))
}

func recordKey(lane int, end int64) []byte {
	return binary.BigEndian.AppendUint64(laneKey('r', lane), uint64(end))
}

// record is consecutive reports of one lane, packed.
type record struct {
	end int64
	// data never changes: the strings of reports that have been read point into it.
	data []byte
	// took is the time from its commit's first report to the end of the fsync.
	took time.Duration
}

// recordWriter packs the open record of a lane.
type recordWriter struct {
	data    []byte
	arrived int64
	tenant  uuid.UUID
	topic   string
}

func (w *recordWriter) add(position int64, raw *report.Raw) {
	if len(w.data) == 0 {
		*w = recordWriter{data: binary.AppendUvarint(w.data, uint64(position))}
	}
	flagsAt := len(w.data)
	data := binary.AppendUvarint(append(w.data, 0), uint64(raw.Trace.Arrived-w.arrived))
	data = append(data, raw.Sender[:]...)
	data = wire.AppendText(wire.AppendText(data, raw.Code), raw.Payload)
	var flags byte
	if raw.Tenant != w.tenant {
		flags, data = flags|newTenant, append(data, raw.Tenant[:]...)
	}
	if raw.Topic != w.topic {
		flags, data = flags|newTopic, wire.AppendText(data, raw.Topic)
	}
	if raw.Device == raw.Sender {
		flags |= aboutSender
	} else if raw.Device != uuid.Nil {
		flags, data = flags|aboutOther, append(data, raw.Device[:]...)
	}
	if raw.Refusal != "" {
		flags, data = flags|refused, wire.AppendText(data, raw.Refusal)
	}
	if raw.Gateway {
		flags |= fromGateway
	}
	if raw.Profile != "" {
		flags, data = flags|withProfile, wire.AppendText(data, raw.Profile)
	}
	if raw.CodeInTopic {
		flags |= codeInTopic
	}
	data[flagsAt] = flags
	*w = recordWriter{data: data, arrived: raw.Trace.Arrived, tenant: raw.Tenant, topic: raw.Topic}
}

// each calls visit for the record's reports, until it returns false.
func (rec record) each(lane int, visit func(position int64, raw *report.Raw) bool) error {
	in := wire.NewReader(rec.data)
	raw := report.Raw{Trace: report.TraceID{Lane: uint16(lane)}}
	position := int64(in.Uvarint())
	for ; in.Len() > 0; position++ {
		if readReport(&in, &raw); in.Err() != nil {
			break
		}
		if !visit(position, &raw) {
			return nil
		}
	}
	if in.Err() != nil || position != rec.end {
		return fmt.Errorf("lane %d, record before position %d: %w", lane, rec.end, wire.ErrDamaged)
	}
	return nil
}

// readReport turns raw from the previous report into the next.
func readReport(in *wire.Reader, raw *report.Raw) {
	flags := in.Byte()
	raw.Trace.Arrived += int64(in.Uvarint())
	raw.Sender, raw.Code, raw.Payload = in.UUID(), in.SharedText(), in.SharedText()
	raw.Device, raw.Refusal, raw.Profile = uuid.Nil, "", ""
	raw.Gateway, raw.CodeInTopic = flags&fromGateway != 0, flags&codeInTopic != 0
	if flags&newTenant != 0 {
		raw.Tenant = in.UUID()
	}
	if flags&newTopic != 0 {
		raw.Topic = in.SharedText()
	}
	if flags&aboutSender != 0 {
		raw.Device = raw.Sender
	}
	if flags&aboutOther != 0 {
		raw.Device = in.UUID()
	}
	if flags&refused != 0 {
		raw.Refusal = in.SharedText()
	}
	if flags&withProfile != 0 {
		raw.Profile = in.SharedText()
	}
}
