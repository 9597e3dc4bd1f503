package mongoarchive

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/millrace/millrace/internal/report"
)

var errDamaged = errors.New("it is damaged")

// bucket is a document as it is read.
type bucket struct {
	id   string
	last report.TraceID
	// reports has the elements of the array that are still to be decoded.
	reports []byte
}

func decodeBucket(document bson.Raw) (b bucket, err error) {
	b.id, _ = document.Lookup("_id").StringValueOK()
	if version, _ := document.Lookup("format").AsInt64OK(); version > format {
		return b, b.failed(fmt.Errorf("it has format %d and this release knows only %d: run a newer Millrace", version, format))
	}
	last, _ := document.Lookup("last").StringValueOK()
	if b.last, err = report.ParseTraceID(last); err != nil {
		return b, b.failed(err)
	}
	if array, ok := document.Lookup("reports").ArrayOK(); ok {
		b.reports = elementsOf(array)
	}
	return b, nil
}

func (b *bucket) failed(err error) error {
	return fmt.Errorf("read the archive's document %q: %w", b.id, err)
}

// elementsOf strips a document or an array of its length and its end.
func elementsOf(document []byte) []byte {
	if len(document) < bsoncore.EmptyDocumentLength {
		return nil
	}
	return document[4 : len(document)-1]
}

// nextReport takes a report off a bucket that has one.
func (s *Store) nextReport(ctx context.Context, b *bucket) (raw report.Raw, err error) {
	element, rest, ok := bsoncore.ReadElement(b.reports)
	if !ok {
		return raw, b.failed(errDamaged)
	}
	b.reports = rest
	document, _ := element.Value().DocumentOK()
	trace, _ := document.Lookup("trace").StringValueOK()
	raw.Trace, err = report.ParseTraceID(trace)
	for fields := elementsOf(document); len(fields) > 0 && err == nil; {
		if element, fields, ok = bsoncore.ReadElement(fields); !ok {
			return raw, b.failed(errDamaged)
		}
		err = s.setField(ctx, &raw, element.KeyBytes(), element.Value())
	}
	if err != nil {
		return raw, b.failed(err)
	}
	return raw, nil
}

func (s *Store) setField(ctx context.Context, raw *report.Raw, field []byte, value bsoncore.Value) (err error) {
	var text *string
	switch string(field) {
	case "tenant":
		raw.Tenant, err = decodeID(value)
	case "device": // which comes before any sender
		raw.Device, err = decodeID(value)
		raw.Sender = raw.Device
	case "sender":
		raw.Sender, err = decodeID(value)
	case "gateway":
		raw.Gateway, _ = value.BooleanOK()
	case "codeInTopic":
		raw.CodeInTopic, _ = value.BooleanOK()
	case "code":
		text = &raw.Code
	case "topic":
		text = &raw.Topic
	case "payload":
		text = &raw.Payload
	case "refusal":
		text = &raw.Refusal
	case "profile":
		text = &raw.Profile
	}
	if text == nil {
		return err
	}
	if long, ok := value.DocumentOK(); ok {
		count, _ := long.Lookup("pieces").AsInt64OK()
		*text, err = s.joinPieces(ctx, raw.Trace, string(field), int(count))
	} else {
		*text, err = decodeText(value)
	}
	return err
}

func decodeID(value bsoncore.Value) (uuid.UUID, error) {
	_, data, _ := value.BinaryOK()
	return uuid.FromBytes(data)
}

func decodeText(value bsoncore.Value) (string, error) {
	if text, ok := value.StringValueOK(); ok {
		return text, nil
	}
	if _, data, ok := value.BinaryOK(); ok {
		return string(data), nil
	}
	return "", errDamaged
}

func (s *Store) joinPieces(ctx context.Context, trace report.TraceID, field string, count int) (string, error) {
	var parts []string
	for index := range count {
		id := pieceID(trace, field, index)
		err := s.exchange(ctx, func(ctx context.Context) error {
			document, err := s.pieces.FindOne(ctx, bson.M{"_id": id}).Raw()
			if err != nil {
				return err
			}
			part, err := decodeText(bsoncore.Document(document).Lookup("data"))
			parts = append(parts, part)
			return err
		})
		if err != nil {
			return "", fmt.Errorf("read its piece %s: %w", id, err)
		}
	}
	return strings.Join(parts, ""), nil
}
