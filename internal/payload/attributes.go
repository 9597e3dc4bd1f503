package payload

import "github.com/millrace/millrace/internal/model"

// Attributes reads an object of attributes, with values typed as readings are. The
// result has no times, and its strings may point into body. An error is a model.ErrInvalid.
// If it is about a single member, the result holds the good ones, for a caller who keeps the rest.
func Attributes(body string, limits model.Limits) ([]model.Datum, error) {
	if len(body) > limits.ReportBytes {
		return nil, model.Invalidf("the attributes are over the limit of %d bytes: send fewer at once", limits.ReportBytes)
	}
	p := Parser{options: Options{Limits: limits}, scanner: scanner{record: true}}
	p.reset(body, limits)
	p.value()
	if err := p.finish(); err != nil {
		return nil, err
	}
	if err := p.readAttributes(root); err != nil {
		return nil, err
	}
	var err error
	if len(p.notes.kept) > 0 {
		first := p.notes.kept[0]
		err = model.Invalidf("%s %s", excerpt(first.key), first.reason)
	}
	readings := p.dropRepeats(p.result.Readings)
	values := make([]model.Datum, len(readings))
	for i, reading := range readings {
		values[i] = model.Datum{Key: reading.Key, Value: reading.Value}
	}
	return values, err
}

// readAttributes reads an object in which no member is special.
func (p *Parser) readAttributes(object int32) error {
	if err := p.wantObject(object, `an object such as {"maxRpm":1500}`); err != nil {
		return err
	}
	p.addMembers(object, &stamp{}, "")
	return nil
}
