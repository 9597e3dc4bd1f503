package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/millrace/millrace/internal/model"
)

var nameColumn = Names{"name", "device name"}

// rowsOf describes each row by its line and its cells, or its fault.
func rowsOf(table *Reader) (rows []string, _ error) {
	for {
		row, err := table.Next()
		switch {
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return rows, err
		case row.Fault != nil:
			rows = append(rows, fmt.Sprintf("%d: %v", row.Line, row.Fault))
		default:
			rows = append(rows, fmt.Sprintf("%d: %s/%s", row.Line, row.Text(nameColumn.In(table.Header)), row.Text(Names{"site"}.In(table.Header))))
		}
	}
}

func read(file string, options Options) ([]string, error) {
	table, err := Open(strings.NewReader(file), options, nameColumn)
	if err != nil {
		return nil, err
	}
	return rowsOf(table)
}

func TestFilesAsSpreadsheetsSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("name\tnote\tsite\r\nMühle\t\t北\r\n")
	for file, want := range map[string]string{
		"name,site\nMühle,北":               "2: Mühle/北",
		"\uFEFFname;site\r\nMühle;a,b\r\n": "2: Mühle/a,b",
		utf16:                              "2: Mühle/北",
		"name,site\rMühle,a\rpress,b\r":    "2: Mühle/a|3: press/b",
		"sep=|\nname|site\nMühle|a\n":      "3: Mühle/a",
		"Plant list;;\n\nName;Export 7;\n;;\nsite;name;x\na;b;c": "6: b/a",
		" SITE , Device_Name ,,\n a , \"b, c\",,\n,,,\n  \n":     "2: b, c/a",
		",name,site\n,a,\"two\nlines\"\n\n,b\n":                  "2: a/two\nlines|5: b/",
		"name,site\na,b\nname,site\nc,d\n":                       "2: a/b|4: c/d",
		"name,site\n't Hooft,'01067\n":                           "2: 't Hooft/01067",
		"name\n":                                                 "",
	} {
		rows, err := read(file, Options{})
		if got := strings.Join(rows, "|"); err != nil || got != want {
			t.Errorf("%q gives %q, %v; want %q", file, got, err, want)
		}
	}
}

func TestAFaultyRowCostsOnlyItself(t *testing.T) {
	for line, want := range map[string]string{
		"M\xfchle,a": `2: the text is not UTF-8, or holds NUL: save the file as "CSV UTF-8"`,
		`5" pipe,a`:  `2: a quote (") is out of place`,
		"a,21,5":     "2: column 3 has a value but no header",
		"a;b":        `2: "a;b" is alone on its line`,
	} {
		rows, err := read("name,site\n"+line+"\nlast,z\n", Options{})
		if err != nil || len(rows) != 2 || !strings.HasPrefix(rows[0], want) || rows[1] != "3: last/z" {
			t.Errorf("%q gives %q, %v; want %q and the last row", line, rows, err, want)
		}
	}
	if rows, _ := read("name,site\n\"a,b\nc,d\ne,f\n", Options{}); len(rows) != 1 || !strings.Contains(rows[0], "2: a quote (\") is not closed, so nothing up to line 4") {
		t.Errorf("an open quote gives %q", rows)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	for file, want := range map[string]string{
		"":                       "the file has no table",
		"Title\nlabel,site\n":    "line 2: no column is named name or device name",
		"name,site,site\n":       `line 1: two columns are named "site"`,
		"name,Gr\xf6\xdfe\n":     "line 1: the text is not UTF-8",
		"n\x00a\x00m\x00e\x00\n": "line 1: the text is not UTF-8",
		"name\na\n\"" + strings.Repeat("b\n", maxRowBytes): "line 3: the row is longer than 4 MiB",
	} {
		if _, err := read(file, Options{}); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v; want %q", file, err, want)
		}
	}
}

func readInPieces(file string, size int) (rows []string, _ error) {
	table, err := Open(strings.NewReader(file), Options{}, nameColumn)
	for err == nil {
		var piece Piece
		if piece, err = table.NextPiece(size); err == nil {
			var more []string
			more, err = read(string(piece.Text), Options{Separator: piece.Separator, LineOffset: piece.LineOffset})
			rows = append(rows, more...)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, err
}

func TestPiecesGiveWhatTheWholeFileDoes(t *testing.T) {
	file := "sep=;\nTitle\n\nname;site;\"a\nb\"\n" + strings.Repeat("a;\"b\nc\"\n\nd\"e;f\n"+strings.Repeat("g", 500)+";h\r\n", headBytes/500)
	whole, err := read(file, Options{})
	pieces, piecesErr := readInPieces(file, 100_000)
	if err != nil || piecesErr != nil || len(whole) != 3*(headBytes/500) || !slices.Equal(whole, pieces) {
		t.Errorf("%d rows, %v; in pieces %d, %v", len(whole), err, len(pieces), piecesErr)
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("Title\nname;t;v\na;01/02/2026 8:00 PM;1,234\n\"b\nc\";46024,5;'x\n"))
	f.Add([]byte("sep=,\r\nname,t\r\n'\"a\\r\",2026-10-25T02:30:00.5+01:00\r\n{},1767225600.25\r\n-1.5e+3,31 Jan 26"))
	f.Add([]byte("\xff\xfen\x00a\x00m\x00e\x00\r\x001\x00"))
	berlin, _ := ParseZone("Europe/Berlin")
	f.Fuzz(func(t *testing.T, file []byte) {
		mustBeInvalid := func(err error) {
			if err != nil && !errors.Is(err, model.ErrInvalid) && !errors.Is(err, io.EOF) {
				t.Fatalf("an error that is not the user's: %v", err)
			}
		}
		table, err := Open(bytes.NewReader(file), Options{Zone: berlin}, nameColumn)
		for line := 0; err == nil; {
			var row Row
			if row, err = table.Next(); err != nil {
				break
			}
			if row.Line <= max(line, table.HeaderLine) || row.Line > len(file) {
				t.Fatalf("line %d follows line %d", row.Line, line)
			}
			line = row.Line
			for column := 0; row.Fault == nil && column < len(table.Header); column++ {
				_, timeErr := row.Time(column, -1)
				value, valueErr := row.Value(column)
				mustBeInvalid(timeErr)
				mustBeInvalid(valueErr)
				checkRoundTrip(t, value)
			}
		}
		mustBeInvalid(err)
	})
}
