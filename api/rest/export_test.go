package rest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/series"
)

const exportHistoryLine = "GET /api/export/telemetry?"

func TestExportsKeepValuesAndTypes(t *testing.T) {
	f := newFixture(t)
	f.addDevice(entity.Device{Name: "=007"})
	file := "\uFEFFdevice,time,key,value\n"
	for i, value := range []string{"true", "9007199254740993", "1.234", "21.0", "'01067", "'=1+1", `"[1,2]"`} {
		file += fmt.Sprintf("'=007,2026-01-31T08:00:00.00000000%d+08:00,'-k,%s\n", i+1, value)
	}
	f.admin.send("POST /api/import/telemetry", file).want(200, `"points":7`)
	semicolons := f.admin.send(exportHistoryLine+"semicolons=true", "").want(200, ";1,2340\n").Body.String()
	f.admin.send("POST /api/import/telemetry", semicolons).want(200, `"points":7`)
	answer := f.admin.send(exportHistoryLine+"timeZone=Asia/Shanghai&name=%3D007", "").want(200)
	if answer.Body.String() != file || answer.Header().Get("Content-Disposition") != "attachment; filename=telemetry.csv" {
		t.Errorf("got %v\n%s", answer.Header(), answer.Body)
	}
	f.admin.send(exportHistoryLine+"format=jsonl", "").want(200, `"value":21.0}`, `"value":"01067"}`, `"value":[1,2]}`,
		`{"entity":"=007","key":"-k","time":"2026-01-31T00:00:00.000000002Z","ts":1769817600000,"value":9007199254740993}`+"\n")

	type row struct {
		Time   int64    `parquet:"time,timestamp(nanosecond)"`
		Long   *int64   `parquet:"long_value"`
		Double *float64 `parquet:"double_value"`
		Text   *string  `parquet:"string_value"`
	}
	body := f.admin.send(exportHistoryLine+"format=parquet", "").want(200).Body.Bytes()
	rows := must(parquet.Read[row](bytes.NewReader(body), int64(len(body))))
	const start = 1769817600 * int64(time.Second)
	want := []row{{start + 2, new(int64(9007199254740993)), nil, nil}, {start + 3, nil, new(1.234), nil}, {start + 4, nil, new(21.0), nil}, {start + 5, nil, nil, new("01067")}}
	if len(rows) != 7 || !reflect.DeepEqual(rows[1:5], want) {
		t.Errorf("Parquet has %+v", rows)
	}
}

func TestAggregatesFollowTheClocksOfTheZone(t *testing.T) {
	f := newFixture(t)
	f.addDevice(entity.Device{Name: "pump"})
	berlin := must(time.LoadLocation("Europe/Berlin"))
	start := time.Date(2026, 10, 23, 0, 0, 0, 0, berlin)
	file := "time,n\n2001-01-01T00:00:07Z,1\n"
	for i := range (5*24 + 1) * 2 {
		file += fmt.Sprintf("%d,1\n", start.Unix()+int64(i)*1800+7)
	}
	f.admin.send("POST /api/import/telemetry?device=pump", file).want(200, `"failed":0`)
	for query, want := range map[string]struct {
		rows  int
		holds string
	}{
		"interval=day":                       {6, "2026-10-24T00:00:00+02:00,n,48\npump,2026-10-25T00:00:00+02:00,n,50\npump,2026-10-26T00:00:00+01:00,n,48\n"},
		"interval=week":                      {3, "2026-10-19T00:00:00+02:00,n,146\npump,2026-10-26T00:00:00+01:00,n,96\n"},
		"interval=month":                     {2, "2001-01-01T00:00:00+01:00,n,1\npump,2026-10-01T00:00:00+02:00,n,242\n"},
		"interval=1h":                        {122, "2026-10-25T02:00:00+02:00,n,2\npump,2026-10-25T02:00:00+01:00,n,2\n"},
		"interval=12h":                       {12, "2026-10-25T23:00:00+01:00,n,2\npump,2026-10-26T00:00:00+01:00,n,24\n"},
		"interval=1s":                        {243, "2026-10-27T23:30:07+01:00,n,1\n"},
		"interval=day&startTs=1792749600000": {5, "value\npump,2026-10-23T00:00:00+02:00,n,24\n"},
		"interval=day&endTs=1792749600000":   {2, "2026-10-23T00:00:00+02:00,n,24\n"},
	} {
		got := f.admin.send(exportHistoryLine+"agg=sum&timeZone=Europe/Berlin&"+query, "").want(200, want.holds).Body.String()
		if rows := strings.Count(got, "\n") - 1; rows != want.rows {
			t.Errorf("%s gives %d rows, want %d", query, rows, want.rows)
		}
	}
}

func TestAnExportHoldsOnlyWhatWasAskedForAndMayBeRead(t *testing.T) {
	f := newFixture(t)
	pump := f.addDevice(entity.Device{Name: "pump", Type: "pumps"})
	f.addDevice(entity.Device{Name: "truck", CustomerID: f.customer})
	f.admin.send("POST /api/import/telemetry", "device,time,a,b\npump,1769866200,1,2\ntruck,1769866200,3,\n").want(200, `"points":3`)
	for _, c := range []struct {
		as          client
		query, want string
	}{
		{f.admin, "", "123"}, {f.admin, "keys=a,x", "13"}, {f.admin, "type=pumps", "12"}, {f.admin, "startTs=1769866200001", ""},
		{f.admin, "key=b&name=pump&entityId=" + pump.ID.String(), "2"}, {f.customerUser, "", "3"}, {f.stranger, "", ""},
	} {
		got := ""
		for _, line := range strings.Fields(c.as.send(exportHistoryLine+c.query, "").want(200).Body.String())[1:] {
			got += line[len(line)-1:]
		}
		if got != c.want {
			t.Errorf("%s as %s gives the values %q, want %q", c.query, c.as.user.Email, got, c.want)
		}
	}
	f.run([]exchange{
		{f.customerUser, exportHistoryLine + "name=pump", "", 404, "no device is named"},
		{f.customerUser, exportHistoryLine + "entityId=" + pump.ID.String(), "", 403, `"errorCode":20`},
		{f.stranger, exportHistoryLine + "entityId=" + pump.ID.String(), "", 403, `"errorCode":20`},
		{f.customerUser, "GET /api/export/devices", "", 403, `"errorCode":20`},
		{f.admin, exportHistoryLine + "device=pump", "", 400, "unknown query parameter"},
		{f.admin, exportHistoryLine + "format=xlsx", "", 400, "csv, jsonl or parquet"},
		{f.admin, exportHistoryLine + "agg=avg", "", 400, "interval"},
		{f.admin, exportHistoryLine + "agg=avg&interval=7m", "", 400, "even part of a day"},
		{f.admin, exportHistoryLine + "interval=day", "", 400, "agg"},
		{f.admin, exportHistoryLine + "entityType=CUSTOMER", "", 400, "needs entityId"},
		{f.admin, exportHistoryLine + "entityId=7", "", 400, "not a UUID"},
	})
}

// seriesWithABadKey cannot read the key "z".
type seriesWithABadKey struct{ series.Store }

func (s seriesWithABadKey) Read(ctx context.Context, query series.Query) ([]series.Point, error) {
	if query.Key == "z" {
		return nil, errors.New("the disk is gone")
	}
	return s.Store.Read(ctx, query)
}

func TestAFailedExportDoesNotLookComplete(t *testing.T) {
	f := newFixture(t, func(f *fixture) {
		f.stores.Series = seriesWithABadKey{f.stores.Series}
		f.Platform = platformtest.Open(t, f.stores)
	})
	f.addDevice(entity.Device{Name: "pump"})
	f.admin.send("POST /api/import/telemetry?device=pump", "time,a\n1769866200,"+strings.Repeat("x", 2*downloadBuffer)).want(200, `"points":1`)
	if early := f.admin.send(exportHistoryLine+"keys=z", "").want(500, `"errorCode":2`); early.Header().Get("Content-Disposition") != "" {
		t.Error("an error is offered as a file")
	}
	server := httptest.NewServer(f.handler)
	defer server.Close()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/api/export/telemetry?keys=a,z", nil))
	request.Header.Set("X-Authorization", f.admin.authorization)
	answer, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if body, err := io.ReadAll(answer.Body); !errors.Is(err, io.ErrUnexpectedEOF) || !strings.HasSuffix(string(body), brokenOff) {
		t.Errorf("the download ends with %v after %d bytes", err, len(body))
	}
}
