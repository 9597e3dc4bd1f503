package bulk

import (
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/internal/model"
)

const (
	// groupBytes bounds a row group, which is held in memory until it is complete.
	groupBytes = 16 << 20
	// fixedRowBytes is a time and a number.
	fixedRowBytes = 16
	parquetBatch  = 256
)

// parquetRow is the schema of a file. One of the five values is set.
type parquetRow struct {
	Entity string   `parquet:"entity,dict"`
	Time   int64    `parquet:"time,timestamp(nanosecond),delta"`
	Key    string   `parquet:"key,dict"`
	Bool   *bool    `parquet:"bool_value"`
	Long   *int64   `parquet:"long_value"`
	Double *float64 `parquet:"double_value"`
	Text   *string  `parquet:"string_value"`
	JSON   *string  `parquet:"json_value"`
}

type parquetWriter struct {
	file      *parquet.GenericWriter[parquetRow]
	batch     []parquetRow
	groupSize int
}

func openParquet(out io.Writer, _ HistoryRequest) (pointWriter, error) {
	return &parquetWriter{file: parquet.NewGenericWriter[parquetRow](out,
		parquet.Compression(&parquet.Snappy),
		// The footer is held to the end, and the bounds of texts could be megabytes long.
		parquet.DataPageStatistics(false), parquet.SkipPageBounds("string_value"), parquet.SkipPageBounds("json_value"),
	)}, nil
}

func (w *parquetWriter) write(p point) error {
	row := parquetRow{Entity: p.entity, Time: p.time.UnixNano(), Key: p.key}
	w.groupSize += fixedRowBytes + len(p.entity) + len(p.key)
	switch p.value.Kind() {
	case model.KindBool:
		row.Bool = new(p.value.Bool())
	case model.KindInt:
		row.Long = new(p.value.Int())
	case model.KindFloat:
		row.Double = new(p.value.Float())
	case model.KindJSON:
		row.JSON = new(p.value.String())
		w.groupSize += len(*row.JSON)
	default:
		row.Text = new(p.value.String())
		w.groupSize += len(*row.Text)
	}
	if w.batch = append(w.batch, row); len(w.batch) < parquetBatch && w.groupSize < groupBytes {
		return nil
	}
	return w.writeBatch()
}

func (w *parquetWriter) writeBatch() error {
	_, err := w.file.Write(w.batch)
	w.batch = w.batch[:0]
	if err != nil || w.groupSize < groupBytes {
		return err
	}
	w.groupSize = 0
	return w.file.Flush()
}

func (w *parquetWriter) close() error {
	if err := w.writeBatch(); err != nil {
		return err
	}
	return w.file.Close()
}
