package rest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
)

const traceHeader = "X-Trace-Id"

// ingest journals every body, so that a bad one can be found too, and returns once it is on disk.
func (s *server) ingest(topic string) deviceHandler {
	form, _ := payload.FormOfTopic(topic)
	return func(c *gin.Context, visit *device.Visit) ([]byte, error) {
		body, size, err := readReport(c.Request, s.Limits.ReportBytes)
		if err != nil {
			return nil, model.Invalidf("the body was cut short: %v", err)
		}
		var receipt ingress.Receipt
		if size > s.Limits.ReportBytes {
			receipt, err = visit.Sender().RefuseOversized(c.Request.Context(), topic, size)
		} else {
			receipt, err = visit.Sender().Submit(c.Request.Context(), topic, body)
		}
		if err := awaitReceipt(receipt, err); err != nil {
			return nil, err
		}
		c.Header(traceHeader, receipt.Trace.String())
		if size > s.Limits.ReportBytes {
			return nil, newError(http.StatusRequestEntityTooLarge, codeBadRequest,
				fmt.Sprintf("The report has %d bytes and the limit is %d; trace id %s", size, s.Limits.ReportBytes, receipt.Trace))
		}
		if err := checkSyntax(form, body, &payload.Options{Limits: s.Limits, Arrived: receipt.Trace.Arrived}); err != nil {
			return nil, model.Invalidf("%v; trace id %s", err, receipt.Trace)
		}
		return nil, nil
	}
}

// awaitReceipt takes the results of a submission, and tells whether the report is on disk.
func awaitReceipt(receipt ingress.Receipt, err error) error {
	if _, limited := errors.AsType[*ingress.LimitError](err); limited || errors.Is(err, ingress.ErrUnknownSender) {
		return err
	}
	if err != nil || receipt.Commit.Err() != nil {
		return newError(http.StatusServiceUnavailable, codeGeneral, "The report was not stored: send it again")
	}
	return nil
}

// readReport gives the size of a body, and the body if that is within the limit.
func readReport(request *http.Request, limit int) (body string, size int, err error) {
	if request.ContentLength > maxBodyBytes {
		return "", int(request.ContentLength), nil
	}
	var text strings.Builder
	text.Grow(int(max(min(request.ContentLength, int64(limit)), 0)))
	scratch := readers.Get().(*reportReader)
	defer readers.Put(scratch)
	read, err := io.CopyBuffer(&text, io.LimitReader(request.Body, int64(limit)), scratch.buffer[:])
	if err != nil {
		return "", 0, err
	}
	// A sender that is cut off in the middle of its body would not see the refusal.
	excess, err := io.Copy(io.Discard, request.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		excess, err = excess+1, nil
	}
	return text.String(), int(read + excess), err
}

// reportReader is the scratch space of one request.
type reportReader struct {
	buffer   [16 << 10]byte
	parser   payload.Parser
	readings []model.Reading
}

var readers = sync.Pool{New: func() any { return new(reportReader) }}

// checkSyntax asks n1's parser, since HTTP can tell the sender at once.
func checkSyntax(form payload.Form, body string, options *payload.Options) error {
	scratch := readers.Get().(*reportReader)
	defer readers.Put(scratch)
	result, err := scratch.parser.Parse(scratch.readings[:0], form, body, options)
	scratch.readings = result.Readings
	return err
}
