package payload

import (
	"cmp"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// Options are what a report is parsed under.
type Options struct {
	Limits  model.Limits
	Arrived int64 // Unix nanoseconds
	// PointMember and TimeUnit are the profile's; empty means the default.
	PointMember, TimeUnit string
}

// Result is what a payload held. Its strings may point into the payload, and
// stay valid when the Parser is used again.
type Result struct {
	// Readings is dst with this report's readings appended. Those without a
	// time have Arrived, Arrived+1 and so on, below Arrived+len(payload).
	// In a form that HasAttributes, they are the attributes.
	Readings []model.Reading
	// Code is the device code as sent, in the forms that have one.
	Code string
	// Notes are a few short remarks for the trace; nil for an ordinary report.
	Notes []string
	// BadTime says why a ts is no time, or implausible in the declared unit.
	// Its readings have the arrival time, and the report should be rejected.
	BadTime string
	// BrokenClock says which time was before 2000 or over a day ahead. Its
	// readings have the arrival time.
	BrokenClock string
}

// Parser holds scratch space. The zero value works, for one goroutine at a time.
type Parser struct {
	scanner
	fromUser  bool // see ParseRequest
	options   Options
	result    Result
	untimed   int64     // how many arrival times are taken
	inferred  *timeUnit // a unit other than milliseconds that was told by size
	notes     notes
	keys      arena
	compactor compactor
	slots     []int32 // for dropRepeats
}

// maxIdleTokens is room for a fibre of 25,000 points. Scratch space that a
// larger report needed is given back.
const maxIdleTokens = 1 << 17

// Parse appends the readings of payload to dst. An error is a model.ErrInvalid
// that names the cause and the byte offset; the Result then holds dst as it
// was and, if it could be read, the Code.
func (p *Parser) Parse(dst []model.Reading, form Form, payload string, options *Options) (Result, error) {
	p.options, p.result.Readings, p.record = *options, dst, true
	p.options.Limits.KeyBytes = cmp.Or(options.Limits.KeyBytes, model.DefaultLimits.KeyBytes)
	p.reset(payload, options.Limits)
	defer p.release()

	if err := p.read(form); err != nil {
		p.notes.drain(nil)
		return Result{Readings: dst, Code: p.result.Code}, err
	}
	added := p.dropRepeats(p.result.Readings[len(dst):])
	p.result.Readings = p.result.Readings[:len(dst)+len(added)]
	p.result.Notes = p.notes.drain(p.timeNotes())
	return p.result, nil
}

func (p *Parser) read(form Form) error {
	if first := p.peek(); first != '{' && first != '[' && p.pos < len(p.source) {
		p.fail("expected a JSON object or array, found " + excerpt(p.source[p.pos:]))
	}
	p.value()
	if err := p.finish(); err != nil {
		if form == FormPlant {
			p.result.Code = peekCode(p.source, p.options.Limits)
		}
		return cmp.Or(encodingError(p.source), err)
	}
	switch form {
	case FormTelemetry:
		return p.readTelemetry(root, false)
	case FormPlant:
		return p.readPlant()
	case FormGateway:
		device, err := p.readDevice(`an object such as {"Device A":[{"temperature":21.5}]}`)
		if err != nil {
			return err
		}
		return p.readTelemetry(device, true)
	case FormAttributes:
		return p.readAttributes(root)
	case FormGatewayAttributes:
		device, err := p.readDevice(`an object such as {"Device A":{"firmware":"1.2"}}`)
		if err != nil {
			return err
		}
		return p.readAttributes(device)
	default:
		return model.Invalidf("the topic has no payload form: use %s, or add the topic to a profile", TopicTelemetry)
	}
}

func (p *Parser) timeNotes() (texts []string) {
	if p.result.BrokenClock != "" {
		texts = append(texts, p.result.BrokenClock+", so its readings have the arrival time")
	}
	if p.inferred != nil {
		texts = append(texts, "the unit of ts was inferred from its size: "+p.inferred.name)
	}
	return texts
}

// release lets go of the caller's memory.
func (p *Parser) release() {
	p.source, p.result, p.untimed, p.inferred = "", Result{}, 0, nil
	if len(p.tokens) > maxIdleTokens {
		p.tokens, p.slots, p.compactor = nil, nil, compactor{}
	}
}

// encodingError explains a syntax error whose cause is not the JSON.
func encodingError(payload string) error {
	switch head := payload[:min(len(payload), 4)]; {
	case strings.HasPrefix(head, "\x1f\x8b"):
		return errorAt(0, "expected JSON in UTF-8, found gzip data")
	case strings.HasPrefix(head, "\xff\xfe"), strings.HasPrefix(head, "\xfe\xff"),
		len(head) == 4 && (head[0] == 0) != (head[1] == 0) && (head[0]|head[2] == 0 || head[1]|head[3] == 0):
		return errorAt(0, "expected JSON in UTF-8, found UTF-16 or UTF-32")
	default:
		return nil
	}
}
