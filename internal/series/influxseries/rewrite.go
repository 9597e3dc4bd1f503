package influxseries

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
)

// stretch is the lines of one series of the history within a span.
type stretch struct {
	series.Span
	// tags has an empty value for those that only other series have.
	tags map[string]string
	// fields are those that the lines have.
	fields []string
}

// rewrite removes the doomed values of a stretch. The others are copied aside while it is
// deleted, so the server has them at every moment, and reads find them wherever a crash leaves them.
func (d *deletion) rewrite(ctx context.Context, home stretch) error {
	aside := home
	aside.tags = maps.Clone(home.tags)
	aside.tags[asideTag] = strconv.FormatInt(time.Now().UnixNano(), 10)
	if kept, err := d.move(ctx, home, aside); err != nil || !kept {
		return err
	}
	_, err := d.move(ctx, aside, home)
	return err
}

// move copies what is not doomed, and then deletes the origin.
func (d *deletion) move(ctx context.Context, origin, target stretch) (kept bool, _ error) {
	var body []byte
	head := target.appendSeries(nil)
	err := d.eachLine(ctx, origin.fields, "FROM "+from+" WHERE "+origin.condition(), func(at int64, cells []any) (err error) {
		body = d.appendKept(body, head, origin.fields, at, cells)
		if kept = kept || len(body) > 0; len(body) >= requestBytes {
			body, err = body[:0], d.writeKept(ctx, body)
		}
		return err
	})
	if err == nil && len(body) > 0 {
		err = d.writeKept(ctx, body)
	}
	if err != nil {
		return kept, err
	}
	return kept, d.remove(ctx, origin.condition())
}

// writeKept lets go of lines that retention has ended but not yet removed.
func (d *deletion) writeKept(ctx context.Context, body []byte) error {
	err := d.server.write(ctx, string(body))
	if refused, _ := asRefusal(err); refused != nil && refused.reason == tooOld {
		return nil
	}
	return err
}

// appendKept appends a line without its doomed values, unless no reading is left.
func (d *deletion) appendKept(body, head []byte, fields []string, at int64, cells []any) []byte {
	start, hasReading := len(body), false
	body = append(append(body, head...), ' ')
	for i, name := range fields {
		if cells[i] != nil && !d.doomed[name].Holds(at) {
			body = append(appendCell(append(append(body, lineQuoter.Replace(name)...), '='), name, cells[i]), ',')
			hasReading = hasReading || name != aheadField
		}
	}
	if !hasReading {
		return body[:start]
	}
	body[len(body)-1] = ' '
	return append(strconv.AppendInt(body, at, 10), '\n')
}

func appendCell(body []byte, field string, cell any) []byte {
	switch value := cell.(type) {
	case string:
		return appendString(body, value)
	case json.Number:
		if body = append(body, value...); strings.HasSuffix(field, markSuffix) {
			return append(body, 'i')
		}
		return body
	}
	return fmt.Append(body, cell)
}

// These take names and tag values as the server gives them.
var (
	lineQuoter = strings.NewReplacer(" ", `\ `, ",", `\,`, "=", `\=`)
	textQuoter = strings.NewReplacer(`\`, `\\`, "'", `\'`)
)

func (s stretch) appendSeries(line []byte) []byte {
	line = append(line, model.HistoryMeasurement...)
	for _, name := range slices.Sorted(maps.Keys(s.tags)) {
		if value := s.tags[name]; value != "" {
			line = fmt.Appendf(line, ",%s=%s", lineQuoter.Replace(name), lineQuoter.Replace(value))
		}
	}
	return line
}

// condition selects the stretch and no other series.
func (s stretch) condition() string {
	tags := map[string]string{asideTag: ""}
	maps.Copy(tags, s.tags)
	condition := fmt.Sprintf("time >= %d AND time <= %d", s.From, s.To-1)
	for name, value := range tags {
		condition += fmt.Sprintf(" AND %s::tag = '%s'", quoteName(name), textQuoter.Replace(value))
	}
	return condition
}
