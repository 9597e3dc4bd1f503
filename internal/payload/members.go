package payload

import (
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/model"
)

// Tokens are named by their index. No member has the root's, so that also
// stands for a member that is absent.
const (
	root   int32 = 0
	absent int32 = 0
)

// The members that give a payload its shape.
const (
	memberTime     = "ts"
	memberValues   = "values"
	memberMetadata = "metadata"
	memberCode     = "deviceCode"
	memberData     = "data"
	memberPoint    = "point"
)

// member finds the value of an object's last member of that name.
func (p *Parser) member(object int32, name string) int32 {
	found := absent
	for key, end := object+1, p.tokens[object].next; key < end; key = p.tokens[key+1].next {
		if t := p.tokens[key]; t.maySay(name) && p.says(t, name) {
			found = key + 1
		}
	}
	return found
}

// maySay rules out most keys by their length, with or without quotes.
func (t token) maySay(name string) bool {
	size := int(t.end - t.start)
	return size == len(name)+2 || size == len(name) || t.irregular
}

// items gives the range of tokens that an array's elements are in; anything
// else counts as its own only element. Step through it with token.next.
func (p *Parser) items(index int32) (first, end int32) {
	if p.tokens[index].kind == kindArray {
		return index + 1, p.tokens[index].next
	}
	return index, p.tokens[index].next
}

// wantObject fails for a token of another kind.
func (p *Parser) wantObject(index int32, what string) error {
	t := p.tokens[index]
	if t.kind == kindObject {
		return nil
	}
	return errorAt(int(t.start), "expected "+what+", found "+excerpt(p.raw(t)))
}

// addMembers makes a reading of each member that is not reserved. With a
// point, the keys become key.point.
func (p *Parser) addMembers(object int32, at *stamp, point string, reserved ...string) {
	for key, end := object+1, p.tokens[object].next; key < end; key = p.tokens[key+1].next {
		switch name, err := p.text(p.tokens[key]); {
		case err != nil:
			p.notes.add(p.unquoted(p.tokens[key]), "is a key that "+err.Error(), notStored)
		case slices.Contains(reserved, name):
		case isBlank(name):
			p.notes.add(name, "is a blank key", notStored)
		case point == "":
			p.add(name, key+1, at)
		case len(point) >= p.options.Limits.KeyBytes:
			// Not joined, or one huge point would be copied for every member.
			p.noteLongKey(point)
		default:
			p.add(p.keys.dotted(name, point), key+1, at)
		}
	}
}

func (p *Parser) add(key string, index int32, at *stamp) {
	if len(key) > p.options.Limits.KeyBytes {
		p.noteLongKey(key)
		return
	}
	value, quoted, err := p.valueOf(key, index)
	if err != nil {
		p.notes.add(key, err.Error(), notStored)
		return
	}
	p.result.Readings = append(p.result.Readings, model.Reading{Key: key, Time: p.timeOf(at), Value: value, Quoted: quoted})
}

func (p *Parser) noteLongKey(key string) {
	p.notes.add(key, "makes a key over the limit of "+strconv.Itoa(p.options.Limits.KeyBytes)+" bytes", notStored)
}

func (p *Parser) valueOf(key string, index int32) (value model.Value, quoted bool, err error) {
	t := p.tokens[index]
	if t.kind == kindObject || t.kind == kindArray {
		if value, err = p.compactor.compact(&p.scanner, index); err == nil && p.compactor.nulled {
			p.notes.add(key, "holds a number that is not finite", ", which is stored as null")
		}
		return value, false, err
	}
	text, err := p.text(t)
	switch {
	case err != nil:
	case t.kind == kindQuoted:
		value, quoted = quotedValue(text)
	default:
		value, err = wordValue(text)
	}
	return value, quoted, err
}
