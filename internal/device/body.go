package device

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"

	"github.com/millrace/millrace/internal/model"
)

// trim lets a request, like a report, have a byte-order mark and end in NUL.
func trim(body []byte) []byte {
	return bytes.TrimSpace(bytes.TrimRight(bytes.TrimPrefix(body, []byte("\uFEFF")), "\x00"))
}

// decode reads a JSON object, of which example shows the form.
func decode(body []byte, into any, example string) error {
	if body = trim(body); !bytes.HasPrefix(body, []byte("{")) {
		return model.Invalidf("the body must be a JSON object such as %s", example)
	}
	err := json.Unmarshal(body, into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return model.Invalidf("%.40s has the wrong type: send an object such as %s", mistyped.Field, example)
	}
	if err != nil {
		return model.Invalidf("the body cannot be read (%.100s): send an object such as %s", err.Error(), example)
	}
	return nil
}

// encode is for what can always be written: stored values, and calls that were checked when made.
func encode(body any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(body); err != nil {
		slog.Error("a message to a device could not be written as JSON", "error", err)
	}
	return bytes.TrimSpace(text.Bytes())
}

// requestID is that in a gateway's body, where it may be quoted.
func requestID(id json.Number) (int32, error) {
	number, err := strconv.ParseInt(id.String(), 10, 32)
	if err != nil {
		return 0, model.Invalidf("id is required, and must be a whole number of 32 bits")
	}
	return int32(number), nil
}

// deviceName takes a number too, as a meter's name often is one.
type deviceName string

// UnmarshalJSON implements json.Unmarshaler.
func (n *deviceName) UnmarshalJSON(value []byte) error {
	if value[0] >= '0' && value[0] <= '9' {
		*n = deviceName(value)
		return nil
	}
	return json.Unmarshal(value, (*string)(n))
}
