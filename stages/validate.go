package stages

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

// Validate is n2: it checks the device code, the time, and declared types and ranges.
type Validate struct{ Permit }

// Run implements Stage.
func (s Validate) Run(_ context.Context, batch *Batch) error {
	batch.Each(func(r *report.Report) {
		switch {
		case r.Named && strings.TrimSpace(r.Code) == "":
			r.Fail("missing_device_code: deviceCode is missing or blank")
		case !s.permit(r):
		case r.BadTime != "":
			r.Fail("bad_time: %s", r.BadTime)
		case r.BrokenClock != "" && r.Profile.Pipeline.RejectBrokenClock:
			r.Fail("broken_clock: %s", r.BrokenClock)
		case len(r.Profile.Pipeline.Keys) > 0:
			valid := func(reading *model.Reading) bool { return checkDeclared(r, reading) }
			r.Readings = keep(r, r.Readings, "no_valid_reading", valid)
			r.Attributes = keep(r, r.Attributes, noValidAttribute, valid)
		}
	})
	return nil
}

// Permit is the part of n2 that holds while it is off: a device may report only as itself.
type Permit struct{ Directory Directory }

// Run implements Stage.
func (s Permit) Run(_ context.Context, batch *Batch) error {
	batch.Each(func(r *report.Report) { s.permit(r) })
	return nil
}

func (s Permit) permit(r *report.Report) bool {
	if r.Raw.Gateway || r.Raw.Device != uuid.Nil && !r.OnGatewayTopic {
		return true
	}
	// A replay finds the sender made a gateway, or the code made its alias.
	named, _ := resolve(s.Directory, &r.Raw)
	sender := s.Directory.Device(r.Raw.Sender)
	if sender != nil && (sender.Gateway || !r.OnGatewayTopic && named != nil && named.ID == sender.ID) {
		return true
	}
	name := r.Raw.Sender.String()
	if sender != nil {
		name = sender.Name
	}
	if r.OnGatewayTopic {
		r.Fail(`not_permitted: %q is not a gateway, so it may not publish to %s; set "gateway":true in its additionalInfo`, name, r.Raw.Topic)
	} else {
		r.Fail("not_permitted: %q is not a gateway, so it may not report for %.100q", name, r.Raw.Code)
	}
	return false
}

// keep drops those of a report's values that are not wanted. If none is left the report fails, with the notes that wanted made.
func keep(r *report.Report, values []model.Reading, cause string, wanted func(*model.Reading) bool) []model.Reading {
	kept := 0
	for i := range values {
		if wanted(&values[i]) {
			values[kept] = values[i]
			kept++
		}
	}
	if kept == 0 && len(values) > 0 {
		r.Fail("%s: %s", cause, r.Outcome.Message)
	}
	return slices.Clip(values[:kept])
}

func checkDeclared(r *report.Report, reading *model.Reading) bool {
	declared, _, ok := r.Profile.Pipeline.Key(reading.Key)
	if !ok {
		return true
	}
	sent := reading.Value
	value, ok := convert(sent, declared.Type)
	if !ok {
		r.Note("%q not stored: %s is not of the declared type %s", reading.Key, quote(sent), declared.Type)
		return false
	}
	if problem := checkRange(value, &declared); problem != "" {
		r.Note("%q not stored: %s %s", reading.Key, quote(sent), problem)
		return false
	}
	wasText := reading.Quoted || sent.Kind() == model.KindString
	if declared.Type != "" && wasText != (value.Kind() == model.KindString) {
		r.Note("%q converted to %s", reading.Key, declared.Type)
	}
	reading.Value = value
	return true
}

func quote(value model.Value) string {
	if value.Kind() == model.KindString || value.Kind() == model.KindJSON {
		return fmt.Sprintf("%.40q", value.String())
	}
	return value.String()
}

func convert(value model.Value, declared string) (model.Value, bool) {
	switch declared {
	case model.TypeNumber:
		return toNumber(value)
	case model.TypeInteger:
		number, ok := toNumber(value)
		if !ok || number.Kind() == model.KindInt {
			return number, ok
		}
		const exactBelow = 1 << 53
		return model.Int(int64(number.Float())), number.Float() == math.Trunc(number.Float()) && math.Abs(number.Float()) < exactBelow
	case model.TypeBoolean:
		truth, err := strconv.ParseBool(strings.TrimSpace(value.String()))
		return model.Bool(truth), err == nil
	case model.TypeString:
		return model.String(value.String()), true
	default:
		return value, true
	}
}

func toNumber(value model.Value) (model.Value, bool) {
	if value.Kind() != model.KindString {
		return value, value.Kind() == model.KindInt || value.Kind() == model.KindFloat
	}
	text := strings.TrimSpace(value.String())
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return model.Int(whole), true
	}
	number, ok := model.String(text).Number()
	return model.Float(number), ok
}

func checkRange(value model.Value, declared *model.KeySettings) (problem string) {
	switch number, isNumber := value.Number(); {
	case declared.Min == nil && declared.Max == nil:
		return ""
	case !isNumber:
		return "is not a number, and the key has a range"
	case declared.Min != nil && number < *declared.Min:
		return fmt.Sprintf("is below the minimum %v", *declared.Min)
	case declared.Max != nil && number > *declared.Max:
		return fmt.Sprintf("is above the maximum %v", *declared.Max)
	default:
		return ""
	}
}
