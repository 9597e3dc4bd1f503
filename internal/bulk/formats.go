package bulk

import (
	"bufio"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/sheet"
)

// pointWriter writes one format. The file is whole only after close.
type pointWriter interface {
	write(point) error
	close() error
}

var formats = map[string]struct {
	contentType string
	open        func(io.Writer, HistoryRequest) (pointWriter, error)
}{
	"csv":     {"text/csv; charset=utf-8", openCSV},
	"jsonl":   {"application/jsonl", openJSONLines},
	"parquet": {"application/vnd.apache.parquet", openParquet},
}

// csvWriter writes the long form that ImportHistory reads.
type csvWriter struct{ table *sheet.Writer }

func openCSV(out io.Writer, request HistoryRequest) (pointWriter, error) {
	table, err := sheet.NewWriter(out, request.DecimalComma, strings.ToLower(request.EntityType), "time", "key", "value")
	return csvWriter{table}, err
}

func (w csvWriter) write(p point) error {
	w.table.Text(p.entity)
	w.table.Time(p.time)
	w.table.Text(p.key)
	w.table.Value(p.value)
	return w.table.EndRow()
}

func (w csvWriter) close() error { return w.table.Flush() }

type jsonLinesWriter struct {
	out *bufio.Writer
	// opening is the start of each line of one entity's key.
	entity, key string
	opening     []byte
}

func openJSONLines(out io.Writer, _ HistoryRequest) (pointWriter, error) {
	return &jsonLinesWriter{out: bufio.NewWriter(out)}, nil
}

func (w *jsonLinesWriter) write(p point) error {
	if w.opening == nil || p.entity != w.entity || p.key != w.key {
		names, _ := json.Marshal(map[string]string{"entity": p.entity, "key": p.key})
		w.entity, w.key, w.opening = p.entity, p.key, names[:len(names)-1]
	}
	value, err := p.value.MarshalJSON()
	if err != nil {
		return err
	}
	line := append(w.out.AvailableBuffer(), w.opening...)
	line = p.time.AppendFormat(append(line, `,"time":"`...), time.RFC3339Nano)
	line = strconv.AppendInt(append(line, `","ts":`...), p.time.UnixMilli(), 10)
	line = append(append(line, `,"value":`...), value...)
	_, err = w.out.Write(append(line, "}\n"...))
	return err
}

func (w *jsonLinesWriter) close() error { return w.out.Flush() }
