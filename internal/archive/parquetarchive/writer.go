package parquetarchive

import (
	"bufio"
	"encoding/json"
	"hash"
	"hash/crc32"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"github.com/millrace/millrace/internal/report"
)

const (
	pageBytes = 64 << 10
	// batchRows is how many rows go to or come from parquet-go in one call.
	batchRows = 64
)

// The codec pools its encoders, so all files share one.
var codec = &zstd.Codec{Level: zstd.SpeedFastest}

func writerOptions() []parquet.WriterOption {
	return []parquet.WriterOption{
		parquet.KeyValueMetadata(versionKey, formatVersion),
		parquet.Compression(codec),
		parquet.PageBufferSize(pageBytes),
		parquet.WriteBufferSize(0), // so that the checksum has seen a whole group after Flush
		// Bounds go into the page index and the footer. Those of payloads are of
		// no use, and could be megabytes long.
		parquet.DataPageStatistics(false),
		parquet.SkipPageBounds("payload"),
		parquet.SkipPageBounds("device_code"),
		parquet.SkipPageBounds("topic"),
		parquet.SkipPageBounds("refusal"),
	}
}

// fileWriter writes one file, which gets its name only when it is whole.
type fileWriter struct {
	store   *Store
	segment segment
	file    *os.File
	buffer  *bufio.Writer
	hash    hash.Hash32 // of the row group being written
	extents []extent
	rows    *parquet.GenericWriter[row]
	batch   [batchRows]row
	batched int

	groupBytes, fileBytes int
}

func (s *Store) createFile(first report.TraceID) (*fileWriter, error) {
	file, err := os.CreateTemp(s.dir, "*"+unfinishedSuffix) // mode 0600
	if err != nil {
		return nil, err
	}
	w := &fileWriter{
		store:   s,
		segment: segment{lane: first.Lane, period: period{first: first.Arrived}},
		file:    file,
		buffer:  bufio.NewWriterSize(file, pageBytes),
		hash:    crc32.NewIEEE(),
	}
	w.rows = parquet.NewGenericWriter[row](io.MultiWriter(w.buffer, w.hash), writerOptions()...)
	return w, nil
}

func (w *fileWriter) takes(arrived int64) bool {
	return w.fileBytes < w.store.fileBytes && dayOf(arrived) == dayOf(w.segment.first)
}

func (w *fileWriter) add(raw *report.Raw) error {
	w.batch[w.batched].set(raw)
	w.batched++
	w.segment.last = raw.Trace.Arrived
	w.fileBytes += raw.Size()
	w.groupBytes += raw.Size()
	switch {
	case w.groupBytes >= w.store.groupBytes:
		return w.endGroup()
	case w.batched == batchRows:
		return w.writeBatch()
	default:
		return nil
	}
}

func (w *fileWriter) writeBatch() error {
	batch := w.batch[:w.batched]
	_, err := w.rows.Write(batch)
	for i := range batch {
		batch[i].Payload = "" // or each slot could pin a large one
	}
	w.batched = 0
	return err
}

func (w *fileWriter) endGroup() error {
	if w.groupBytes == 0 {
		return nil
	}
	if err := inTurn(w.writeBatch, w.rows.Flush); err != nil {
		return err
	}
	group := extent{End: w.rows.Size(), Checksum: w.hash.Sum32()}
	if len(w.extents) > 0 {
		group.Start = w.extents[len(w.extents)-1].End
	}
	w.extents, w.groupBytes = append(w.extents, group), 0
	w.hash.Reset()
	return nil
}

func (w *fileWriter) writeFooter() error {
	extents, err := json.Marshal(w.extents)
	if err != nil {
		return err
	}
	w.rows.SetKeyValueMetadata(extentsKey, string(extents))
	if err := inTurn(w.rows.Close, w.buffer.Flush); err != nil {
		return err
	}
	footer, err := footerOf(w.file)
	w.segment.checksum = footer.Checksum
	return err
}

// publish makes the file durable under its lasting name.
func (w *fileWriter) publish() error {
	if err := inTurn(w.endGroup, w.writeFooter, w.file.Sync, w.file.Close); err != nil {
		return err
	}
	d := dayOf(w.segment.first)
	if err := os.MkdirAll(w.store.folder(d), folderMode); err != nil {
		return err
	}
	if err := os.Rename(w.file.Name(), w.store.path(w.segment)); err != nil {
		return err
	}
	return w.store.syncDay(d)
}

// abandon removes the unfinished file. If that fails, the next Open does it.
func (w *fileWriter) abandon() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

// inTurn runs steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
