package parquetarchive

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
)

// Parquet's own checksums leave out page headers and the footer, where one
// wrong bit can change what is read. So a file's name has the CRC-32 of its
// footer, and the footer has an extent for each row group.

const extentsKey = "millrace.archive.extents"

var errDamaged = errors.New("it is damaged: restore it from a backup, or move it out of the archive")

// extent is a range of a file's bytes, with their CRC-32.
type extent struct {
	Start    int64  `json:"start"`
	End      int64  `json:"end"`
	Checksum uint32 `json:"crc32"`
}

func (e extent) verify(file *os.File) error {
	checksum, err := checksumOf(file, e.Start, e.End)
	if err == nil && checksum != e.Checksum {
		return errDamaged
	}
	return err
}

// footerOf finds the extent that a file ends with.
func footerOf(file *os.File) (extent, error) {
	info, err := file.Stat()
	if err != nil {
		return extent{}, err
	}
	var trailer [8]byte // the footer's length, and "PAR1"
	trailerStart := info.Size() - int64(len(trailer))
	if trailerStart < 0 {
		return extent{}, errDamaged
	}
	if _, err := file.ReadAt(trailer[:], trailerStart); err != nil {
		return extent{}, err
	}
	footer := extent{Start: max(0, trailerStart-int64(binary.LittleEndian.Uint32(trailer[:]))), End: info.Size()}
	footer.Checksum, err = checksumOf(file, footer.Start, footer.End)
	return footer, err
}

func checksumOf(file *os.File, start, end int64) (uint32, error) {
	hash := crc32.NewIEEE()
	_, err := io.Copy(hash, io.NewSectionReader(file, start, end-start))
	return hash.Sum32(), err
}
