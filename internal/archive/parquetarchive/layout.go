package parquetarchive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const dayLength = int64(24 * time.Hour)

// day counts UTC days from 1970.
type day int64

func dayOf(arrived int64) day { return day(arrived / dayLength) }

// period is a range of arrival times that includes both ends.
type period struct{ first, last int64 }

func (p period) overlaps(other period) bool { return p.first <= other.last && other.first <= p.last }

// segment is what a file's name says of it.
type segment struct {
	lane uint16
	period
	checksum uint32 // of its footer
}

func (s *Store) folder(d day) string {
	return filepath.Join(s.dir, time.Unix(0, int64(d)*dayLength).UTC().Format(time.DateOnly))
}

func (s *Store) path(file segment) string {
	name := fmt.Sprintf("lane%03d-%019d-%019d-%08x.parquet", file.lane, file.first, file.last, file.checksum)
	return filepath.Join(s.folder(dayOf(file.first)), name)
}

func parseName(name string) (segment, bool) {
	name, hasPrefix := strings.CutPrefix(name, "lane")
	name, hasSuffix := strings.CutSuffix(name, ".parquet")
	fields := strings.Split(name, "-")
	if !hasPrefix || !hasSuffix || len(fields) != 4 {
		return segment{}, false
	}
	lane, laneErr := strconv.ParseUint(fields[0], 10, 16)
	first, firstErr := strconv.ParseInt(fields[1], 10, 64)
	last, lastErr := strconv.ParseInt(fields[2], 10, 64)
	checksum, checksumErr := strconv.ParseUint(fields[3], 16, 32)
	return segment{uint16(lane), period{first, last}, uint32(checksum)}, cmp.Or(laneErr, firstErr, lastErr, checksumErr) == nil
}

// days lists the days that have a folder, oldest first.
func (s *Store) days() ([]day, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, fmt.Errorf("list the archive's days: %w", err)
	}
	var days []day
	for _, entry := range entries {
		if date, err := time.Parse(time.DateOnly, entry.Name()); err == nil {
			days = append(days, dayOf(date.UnixNano()))
		}
	}
	return days, nil
}

// segments lists a day's files that overlap within, by lane, oldest first.
// Files with other names are people's own, and are left alone.
func (s *Store) segments(d day, within period) (map[uint16][]segment, error) {
	names, err := listNames(s.folder(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the archive's files: %w", err)
	}
	lanes := map[uint16][]segment{}
	for _, name := range names {
		if file, ok := parseName(name); ok && file.overlaps(within) {
			lanes[file.lane] = append(lanes[file.lane], file)
		}
	}
	for _, files := range lanes {
		slices.SortFunc(files, func(a, b segment) int { return cmp.Compare(a.first, b.first) })
	}
	return lanes, nil
}

// listNames spares os.ReadDir's sorting of the thousands of files of a day.
func listNames(path string) ([]string, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
}
