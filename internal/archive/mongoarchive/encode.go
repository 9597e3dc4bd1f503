package mongoarchive

import (
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/millrace/millrace/internal/report"
)

const (
	// format is the version of the layout in docs/mongodb.md.
	format = 1
	// inlineBytes is the longest text in a bucket. A longer one is kept in pieces of this size.
	inlineBytes = 1 << 20
)

// piece is a part of a text that is too long for a bucket.
type piece struct{ id, text string }

func pieceID(trace report.TraceID, field string, index int) string {
	return fmt.Sprintf("%s/%s/%04d", trace, field, index)
}

func (p piece) document() bson.Raw {
	return bsoncore.BuildDocument(nil, bsoncore.AppendStringElement(nil, "_id", p.id), appendText(nil, "data", p.text))
}

// encoder writes buckets without reflection, and reuses its memory.
type encoder struct {
	out    []byte
	pieces []piece
	roster roster
}

// bucket makes a document of reports, and the pieces that it refers to. Both last until the next call.
func (e *encoder) bucket(id string, reports []report.Raw) (bson.Raw, []piece) {
	first, last := reports[0].Trace, reports[len(reports)-1].Trace
	e.pieces = nil
	start, out := bsoncore.AppendDocumentStart(e.out[:0])
	out = bsoncore.AppendStringElement(out, "_id", id)
	out = bsoncore.AppendInt32Element(out, "format", format)
	out = bsoncore.AppendInt32Element(out, "lane", int32(first.Lane))
	out = appendTrace(appendTrace(out, "first", first), "last", last)
	out = appendDate(appendDate(out, "from", first), "to", last)
	out = bsoncore.AppendInt32Element(out, "count", int32(len(reports)))
	out = bsoncore.AppendStringElement(out, "devices", e.roster.of(reports))
	array, out := bsoncore.AppendArrayElementStart(out, "reports")
	for i := range reports {
		out = e.appendReport(out, string(strconv.AppendInt(make([]byte, 0, 20), int64(i), 10)), &reports[i])
	}
	e.out = appendEnd(appendEnd(out, array), start)
	return e.out, e.pieces
}

func (e *encoder) appendReport(out []byte, key string, raw *report.Raw) []byte {
	start, out := bsoncore.AppendDocumentElementStart(out, key)
	out = appendDate(appendTrace(out, "trace", raw.Trace), "at", raw.Trace)
	out = appendID(appendID(out, "tenant", raw.Tenant), "device", raw.Device)
	if raw.Sender != raw.Device {
		out = appendID(out, "sender", raw.Sender)
	}
	out = e.appendField(out, raw.Trace, "code", raw.Code)
	out = e.appendField(out, raw.Trace, "topic", raw.Topic)
	out = e.appendField(out, raw.Trace, "payload", raw.Payload)
	out = e.appendField(out, raw.Trace, "refusal", raw.Refusal)
	out = e.appendField(out, raw.Trace, "profile", raw.Profile)
	if raw.Gateway {
		out = bsoncore.AppendBooleanElement(out, "gateway", true)
	}
	if raw.CodeInTopic {
		out = bsoncore.AppendBooleanElement(out, "codeInTopic", true)
	}
	return appendEnd(out, start)
}

// appendField leaves out an empty text, and writes a long one as {pieces: count}.
func (e *encoder) appendField(out []byte, trace report.TraceID, field, text string) []byte {
	if text == "" {
		return out
	}
	if len(text) <= inlineBytes {
		return appendText(out, field, text)
	}
	count := 0
	for ; text != ""; count++ {
		end := min(len(text), inlineBytes)
		for end < len(text) && end > inlineBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		e.pieces, text = append(e.pieces, piece{pieceID(trace, field, count), text[:end]}), text[end:]
	}
	start, out := bsoncore.AppendDocumentElementStart(out, field)
	return appendEnd(bsoncore.AppendInt32Element(out, "pieces", int32(count)), start)
}

func appendText(out []byte, key, text string) []byte {
	if utf8.ValidString(text) {
		return bsoncore.AppendStringElement(out, key, text)
	}
	return bsoncore.AppendBinaryElement(out, key, bson.TypeBinaryGeneric, []byte(text))
}

// textValue is what appendText stores, for a query.
func textValue(text string) any {
	if utf8.ValidString(text) {
		return text
	}
	return bson.Binary{Data: []byte(text)}
}

func appendID(out []byte, key string, id uuid.UUID) []byte {
	return bsoncore.AppendBinaryElement(out, key, bson.TypeBinaryUUID, id[:])
}

func idValue(id uuid.UUID) any { return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: id[:]} }

func appendTrace(out []byte, key string, trace report.TraceID) []byte {
	out = bsoncore.AppendInt32(bsoncore.AppendHeader(out, bsoncore.TypeString, key), report.TraceIDLen+1)
	out, _ = trace.AppendText(out) // which cannot fail
	return append(out, 0)
}

func appendDate(out []byte, key string, trace report.TraceID) []byte {
	return bsoncore.AppendDateTimeElement(out, key, trace.Arrived/int64(time.Millisecond))
}

// appendEnd closes the document or array that begins at start.
func appendEnd(out []byte, start int32) []byte {
	return bsoncore.UpdateLength(append(out, 0), start, int32(len(out)+1)-start)
}
