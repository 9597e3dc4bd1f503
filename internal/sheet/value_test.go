package sheet

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/model"
)

// firstRow opens a table with the columns a and b.
func firstRow(t *testing.T, separator, rows string, options Options) Row {
	t.Helper()
	table, err := Open(strings.NewReader("a"+separator+"b\n"+rows), options, Names{"a"})
	if err != nil {
		t.Fatal(err)
	}
	row, err := table.Next()
	if err = errors.Join(err, row.Fault); err != nil {
		t.Fatalf("%q: %v", rows, err)
	}
	return row
}

func TestValues(t *testing.T) {
	want := map[string]model.Value{
		"": {}, "12": model.Int(12), "+12": model.Int(12), "−7": model.Int(-7), "２１．５": model.Float(21.5), "12.0": model.Float(12), ".5": model.Float(.5),
		"21,5": model.Float(21.5), "0,125": model.Float(.125), "1234,567": model.Float(1234.567), "1.5E+3": model.Float(1500), "1e-05": model.Float(1e-5),
		"1.234,5": model.Float(1234.5), "1,234.5": model.Float(1234.5), "1\u00a0234,5": model.Float(1234.5), "1'234'567": model.Int(1234567),
		"9007199254740993": model.Int(9007199254740993), "TRUE": model.Bool(true), "[1, 2]": model.JSON("[1,2]"), "'12": model.String("12"), "'": model.String(""),
	}
	for _, text := range []string{"01067", "+4930123456", "12E3", "192.168.100.200", "1.2.3", "12345678901234567890", "1e+999", "0x1F", "1_0.5", "-", "[a]", "n/a"} {
		want[text] = model.String(text)
	}
	for cell, value := range want {
		if got, err := firstRow(t, ";", cell+";x", Options{}).Value(0); err != nil || got != value {
			t.Errorf("%q is %#v, %v; want %#v", cell, got, err, value)
		}
	}
}

func TestAmbiguousNumbersNeedEvidenceOrAnOption(t *testing.T) {
	const refused = "set decimal to point or comma"
	for _, c := range []struct {
		separator, rows string
		decimal         byte
		want            string
	}{
		{";", "1,234;x", 0, `"1,234" in column "a" is 1234 with a decimal point, but 1.234 with a decimal comma: ` + refused},
		{";", "1.234;x", 0, refused},
		{",", `"1,234",x`, 0, refused},
		{",", "1.234,x", 0, "1.234"},
		{",", `1.234,"2,5"`, 0, refused},
		{";", "1,234;x", ',', "1.234"},
		{";", "1,234;x", '.', "1234"},
		{";", "1,234;x\n2,5;x", 0, "1.234"},
		{";", "1.234;x\n2,5;x", 0, "1234"},
		{";", "1,234;2,5", 0, "1.234"},
		{";", "1,234;2.5", 0, refused},
		{";", "1,234;x\n2,5;x\n2.5;x", 0, refused},
		{";", "#DIV/0!;x", 0, "to keep it as text"},
		{";", "-inf;x", 0, "to keep it as text"},
	} {
		value, err := firstRow(t, c.separator, c.rows, Options{Decimal: c.decimal}).Value(0)
		if err == nil && value.String() != c.want || err != nil && !strings.HasSuffix(err.Error(), c.want) {
			t.Errorf("%q gives %v, %v; want %s", c.rows, value, err, c.want)
		}
	}
}

func TestTimes(t *testing.T) {
	berlin, _ := ParseZone("Europe/Berlin")
	const moment = "2026-01-31T13:30:00Z"
	for rows, want := range map[string]string{
		"2026-01-31T13:30:00Z;": moment, "2026-01-31 21:30:00 +0800;": moment, "2026-01-31 13:30 UTC;": moment, "2026-01-31 14:30;": moment,
		"2026/1/31 14:30;": moment, "2026年1月31日 14:30;": moment, "31.01.26 14:30:00;": moment, "31/01/2026 14:30;": moment, "1/31/2026 2:30:00 pm;": moment,
		"31-Jan-26 14:30;": moment, "January 31, 2026, 2:30 PM;": moment, "1769866200;": moment, "1769866200000;": moment, "46053,60417;": moment,
		"1769866200.25;": "2026-01-31T13:30:00.25Z", "1769866200000000001;": "2026-01-31T13:30:00.000000001Z", "2026-01-31 14:30:00,5;": "2026-01-31T13:30:00.5Z",
		"01.02.2026;": "2026-01-31T23:00:00Z", "02/02/2026;": "2026-02-01T23:00:00Z",
		"01/02/2026;\n13/02/2026;": "2026-01-31T23:00:00Z", "01/02/2026;\n01/13/2026;": "2026-01-01T23:00:00Z",
		"2026-10-25 03:00;": "2026-10-25T02:00:00Z", "2026-10-25 01:59;": "2026-10-24T23:59:00Z",

		"01/02/2026;":                           `"01/02/2026" in column "a" may have the day or the month first`,
		"01/02/2026;\n13/02/2026;\n02/13/2026;": "may have the day or the month first",
		"13/02/26;":                             "has a year of two digits",
		"2026-10-25 02:30;":                     "occurs twice in Europe/Berlin, as the clocks go back: add its offset, +02:00 or +01:00",
		"2026-03-29 02:30;":                     "never occurs in Europe/Berlin",
		"2026-02-30;":                           "is no day of the calendar",
		"1.76987E+12;":                          "has lost digits",
		"2026-01-31 14:30 CET;":                 "is not a time",
		"202601311430;":                         "may be a date or a Unix time",
		"2099013114;":                           "may be a date or a Unix time",
		"20260131;":                             "is not a time",
		"14:30;":                                "is not a time",
		"9999-01-01;":                           "is not between",
	} {
		parsed, err := firstRow(t, ";", rows, Options{Zone: berlin}).Time(0, -1)
		if got := parsed.UTC().Format(time.RFC3339Nano); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %s, %v; want %s", rows, got, err, want)
		}
	}
}

func TestTimeOptions(t *testing.T) {
	shanghai, _ := ParseZone("+08:00")
	parsed, err := firstRow(t, ",", "1/2/26,8:00", Options{Zone: shanghai, DateOrder: MonthDayYear}).Time(0, 1)
	if want := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC); err != nil || !parsed.Equal(want) {
		t.Errorf("got %v, %v; want %v", parsed, err, want)
	}
	if _, err := firstRow(t, ",", "2026-01-02,8:00", Options{}).Time(0, 1); !errors.Is(err, ErrNoZone) {
		t.Errorf("without a zone: %v", err)
	}
	for _, name := range []string{"", "Local", "Mars/Olympus", "../etc"} {
		if _, err := ParseZone(name); !errors.Is(err, model.ErrInvalid) {
			t.Errorf("zone %q: %v", name, err)
		}
	}
}
