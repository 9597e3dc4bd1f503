package parquetarchive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"
)

// fileReader gives the rows of one file that arrived in a period.
type fileReader struct {
	file   *os.File
	within period
	groups []rowGroup   // those still to read
	rows   parquet.Rows // of the group being read
	left   int          // how many of them are still wanted
}

type rowGroup struct {
	parquet.RowGroup
	extent extent
}

func openFile(path string, checksum uint32, within period) (*fileReader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &fileReader{file: file, within: within}
	if err := r.readFooter(checksum); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// readFooter selects the row groups that can hold wanted rows.
func (r *fileReader) readFooter(checksum uint32) error {
	footer, err := footerOf(r.file)
	if err != nil {
		return err
	}
	if footer.Checksum != checksum {
		return errDamaged
	}
	content, err := parquet.OpenFile(r.file, footer.End, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	if version, _ := content.Lookup(versionKey); version != formatVersion {
		return fmt.Errorf("its format version is %.16q and this Millrace reads %q: use the release that wrote it, or a newer one", version, formatVersion)
	}
	var extents []extent
	if text, _ := content.Lookup(extentsKey); json.Unmarshal([]byte(text), &extents) != nil || len(extents) != len(content.RowGroups()) {
		return errDamaged
	}
	for i, group := range content.RowGroups() {
		first, last, _ := group.ColumnChunks()[columnArrived].(*parquet.FileColumnChunk).Bounds()
		if r.within.overlaps(period{first.Int64(), last.Int64()}) {
			r.groups = append(r.groups, rowGroup{group, extents[i]})
		}
	}
	return nil
}

// read fills batch with rows, valid until the next call. It gives 0 at the end.
func (r *fileReader) read(batch []parquet.Row) (count int, err error) {
	for r.left == 0 {
		if len(r.groups) == 0 {
			return 0, nil
		}
		if err := r.startGroup(r.groups[0]); err != nil {
			return 0, err
		}
		r.groups = r.groups[1:]
	}
	count, err = r.rows.ReadRows(batch[:min(len(batch), r.left)])
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if count == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	r.left -= count
	return count, nil
}

// startGroup finds the wanted rows by the arrival times alone, so that the
// other columns of a group without any are not decoded.
func (r *fileReader) startGroup(group rowGroup) error {
	if err := group.extent.verify(r.file); err != nil {
		return err
	}
	before, wanted, err := countArrivals(group, r.within)
	if err != nil || wanted == 0 {
		return err
	}
	r.closeRows()
	r.rows, r.left = group.Rows(), wanted
	return r.rows.SeekToRow(int64(before))
}

// countArrivals counts a group's rows before a period and within it.
func countArrivals(group parquet.RowGroup, within period) (before, inside int, err error) {
	pages := group.ColumnChunks()[columnArrived].Pages()
	defer pages.Close()
	for {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return before, inside, nil
		} else if err != nil {
			return 0, 0, fmt.Errorf("read arrival times: %w", err)
		}
		data := page.Data()
		for _, arrived := range data.Int64() {
			if arrived < within.first {
				before++
			} else if arrived <= within.last {
				inside++
			}
		}
		parquet.Release(page)
	}
}

func (r *fileReader) closeRows() {
	if r.rows != nil {
		_ = r.rows.Close()
	}
}

func (r *fileReader) close() {
	r.closeRows()
	_ = r.file.Close()
}
