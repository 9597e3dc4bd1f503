package stages

import (
	"cmp"
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/report"
)

const noProtobuf = "protobuf_not_supported"

// noProfile holds the defaults for a report whose profile does not exist yet.
var noProfile = &model.Profile{}

// Parse is n1: it turns bytes into readings or attributes, as the report's profile says.
type Parse struct {
	Directory Directory
	Limits    model.Limits
	// Replay lets today's topic filters of a device's profile overrule those on arrival.
	Replay bool

	parser payload.Parser
	// readings backs those of all the batch's reports.
	readings []model.Reading
}

// Run implements Stage.
func (s *Parse) Run(_ context.Context, batch *Batch) error {
	clear(s.readings)
	s.readings = s.readings[:0]
	batch.Each(s.parse)
	return nil
}

func (s *Parse) parse(r *report.Report) {
	form := s.bind(r)
	switch form {
	case payload.FormUnknown:
		r.Fail("unknown_topic: no payload form is known for %.200q; publish to %s or a plant topic, or add it to a profile's topics",
			r.Raw.Topic, payload.TopicTelemetry)
	case payload.FormProtobuf:
		r.Fail("%s: %.200q is a topic for protobuf; send JSON, with j in place of p", noProtobuf, r.Raw.Topic)
	default:
		s.read(r, form)
	}
}

func (s *Parse) read(r *report.Report, form payload.Form) {
	start := len(s.readings)
	result, err := s.parser.Parse(s.readings, form, r.Raw.Payload, &payload.Options{
		Limits: s.Limits, Arrived: r.Raw.Trace.Arrived,
		PointMember: r.Profile.Pipeline.PointMember, TimeUnit: r.Profile.Pipeline.TimeUnit,
	})
	if err != nil {
		failSyntax(r, err)
		return
	}
	s.readings = result.Readings
	values := s.readings[start:len(s.readings):len(s.readings)]
	if form.HasAttributes() {
		r.Attributes = values
	} else {
		r.Readings = values
	}
	r.Named, r.OnGatewayTopic, r.Code = form.NamesDevice(), form.OfGateway(), result.Code
	if r.Raw.CodeInTopic && !r.Raw.OnOwnTopic() {
		r.Named, r.Code = true, r.Raw.Code
	}
	r.BadTime, r.BrokenClock = result.BadTime, result.BrokenClock
	switch notes := strings.Join(result.Notes, "; "); {
	case len(values) > 0:
		r.Outcome.Message = notes
	case notes == "":
		r.Outcome.Message = "empty: the report has no readings"
	default:
		r.Fail("no_readings: %s", notes)
	}
}

// failSyntax blames protobuf only once JSON has failed, so that the payload type decides no report's fate.
func failSyntax(r *report.Report, err error) {
	if r.Profile.MQTT.Protobuf && r.Raw.Device == r.Raw.Sender {
		r.Fail("%s: the profile %q has the payload type PROTOBUF, and only JSON is read; as JSON: %v", noProtobuf, r.Profile.Name, err)
	} else {
		r.Fail("bad_payload: %v", err)
	}
}

// bind finds the report's payload form and its profile: its device's, or else the one that the topic names.
func (s *Parse) bind(r *report.Report) payload.Form {
	raw := &r.Raw
	if s.Replay {
		s.applyOwnFilters(raw)
	}
	form := ingress.FormOf(raw)
	if builtIn, _ := payload.FormOfTopic(raw.Topic); builtIn == payload.FormUnknown && raw.Profile == "" {
		if !r.Accepted && s.Directory.ProfileByTopic(raw.Tenant, raw.Topic) == nil {
			return payload.FormUnknown
		}
		// Ingress did not look for a device code if the topic was added to its profile later.
		if code := payload.Split(nil, form, raw.Payload, s.Limits)[0].Code; code != raw.Code && strings.TrimSpace(code) != "" {
			raw.Code, raw.Device = code, uuid.Nil
		}
	}
	if device, _ := resolve(s.Directory, raw); device != nil {
		r.Profile = s.Directory.Profile(device.ProfileID)
	} else {
		r.Profile, _ = topicProfile(s.Directory, raw)
	}
	r.Profile = cmp.Or(r.Profile.At(r.Edition), noProfile)
	return form
}

// applyOwnFilters makes of a report what ingress would now, if its sender's profile claims the topic.
func (s *Parse) applyOwnFilters(raw *report.Raw) {
	sender := s.Directory.Device(raw.Sender)
	if sender != nil && raw.Device == sender.ID {
		ingress.Claim(raw, s.Directory.Profile(sender.ProfileID))
	}
}

// resolve gives the device that a report was about on arrival, or else the one that its code names now.
func resolve(directory Directory, raw *report.Raw) (*model.Device, error) {
	if raw.Device != uuid.Nil {
		return directory.Device(raw.Device), nil
	}
	return directory.DeviceByCode(raw.Tenant, raw.Code)
}

// topicProfile gives the profile for an unknown device, if it exists, and its name in any case.
func topicProfile(directory Directory, raw *report.Raw) (*model.Profile, string) {
	if raw.Profile != "" {
		return directory.ProfileByName(raw.Tenant, raw.Profile), raw.Profile
	}
	if profile := directory.ProfileByTopic(raw.Tenant, raw.Topic); profile != nil {
		return profile, profile.Name
	}
	_, name := payload.FormOfTopic(raw.Topic)
	return directory.ProfileByName(raw.Tenant, name), name
}
