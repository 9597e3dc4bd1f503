package parquetarchive

import (
	"cmp"
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/internal/report"
)

const (
	versionKey    = "millrace.archive.version"
	formatVersion = "1"
)

// row is the schema of a file. Ids are text, for people's queries; a nil id is empty.
type row struct {
	TraceID     []byte `parquet:"trace_id,string,delta"`
	Arrived     int64  `parquet:"arrived,timestamp(nanosecond),delta"`
	Tenant      []byte `parquet:"tenant_id,string,dict"`
	Sender      []byte `parquet:"sender_id,string,dict"`
	Device      []byte `parquet:"device_id,string,dict"`
	Code        string `parquet:"device_code,dict"`
	Topic       string `parquet:"topic,dict"`
	Payload     string `parquet:"payload,bytes"`
	Refusal     string `parquet:"refusal,dict"`
	Gateway     bool   `parquet:"from_gateway"`
	Profile     string `parquet:"broker_profile,dict"`
	CodeInTopic bool   `parquet:"code_in_topic"`
}

// The columns, in row's order.
const (
	_ = iota // the trace id follows from the lane and the arrival
	columnArrived
	columnTenant
	columnSender
	columnDevice
	columnCode
	columnTopic
	columnPayload
	columnRefusal
	columnGateway
	columnProfile
	columnCodeInTopic
)

// set fills the row, in the buffers that it has.
func (r *row) set(raw *report.Raw) {
	r.TraceID, _ = raw.Trace.AppendText(r.TraceID[:0])
	r.Arrived = raw.Trace.Arrived
	r.Tenant = appendID(r.Tenant[:0], &raw.Tenant)
	r.Sender = appendID(r.Sender[:0], &raw.Sender)
	r.Device = appendID(r.Device[:0], &raw.Device)
	r.Code, r.Topic, r.Refusal = validText(raw.Code), validText(raw.Topic), validText(raw.Refusal)
	r.Payload, r.Gateway, r.Profile, r.CodeInTopic = raw.Payload, raw.Gateway, raw.Profile, raw.CodeInTopic
}

// appendID is UUID.String without the allocation.
func appendID(text []byte, id *uuid.UUID) []byte {
	if *id == uuid.Nil {
		return text
	}
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		text = append(hex.AppendEncode(text, group), '-')
	}
	return hex.AppendEncode(text, id[10:])
}

// validText keeps one stray byte from making other programs refuse the whole file.
func validText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, string(utf8.RuneError))
}

// decodeIdentity reads what a filter looks at, and decodeContent the rest.
func decodeIdentity(values parquet.Row, lane uint16) (report.Raw, error) {
	trace := report.TraceID{Arrived: values[columnArrived].Int64(), Lane: lane}
	tenant, tenantErr := decodeID(values[columnTenant])
	sender, senderErr := decodeID(values[columnSender])
	device, deviceErr := decodeID(values[columnDevice])
	raw := report.Raw{Trace: trace, Tenant: tenant, Sender: sender, Device: device, Code: string(values[columnCode].ByteArray())}
	return raw, cmp.Or(tenantErr, senderErr, deviceErr)
}

func decodeContent(raw *report.Raw, values parquet.Row) {
	raw.Topic = string(values[columnTopic].ByteArray())
	raw.Payload = string(values[columnPayload].ByteArray())
	raw.Refusal = string(values[columnRefusal].ByteArray())
	raw.Profile = string(values[columnProfile].ByteArray())
	raw.Gateway, raw.CodeInTopic = values[columnGateway].Boolean(), values[columnCodeInTopic].Boolean()
}

func decodeID(value parquet.Value) (uuid.UUID, error) {
	if text := value.ByteArray(); len(text) > 0 {
		return uuid.ParseBytes(text)
	}
	return uuid.Nil, nil
}
