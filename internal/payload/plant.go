package payload

import "cmp"

// readPlant reads one envelope of a plant topic.
func (p *Parser) readPlant() error {
	if err := p.wantObject(root, `one object with "deviceCode" and "data"`); err != nil {
		return err
	}
	p.readCode()
	data := p.member(root, memberData)
	if data == absent {
		return errorAt(int(p.tokens[root].start), `"data" is missing from the object`)
	}
	if p.isEmpty(data) {
		return errorAt(int(p.tokens[data].start), `"data" is empty`)
	}
	var at stamp
	if ts := p.presentMember(root, memberTime); ts != absent {
		at = p.envelopeTime(p.tokens[ts])
	}
	p.addMembers(root, &at, "", memberCode, memberTime, memberData)
	return p.readData(data, &at)
}

// readCode takes the first deviceCode, as Split stops there and permissions
// are checked against what it found.
func (p *Parser) readCode() {
	seen := false
	for key := root + 1; key < p.tokens[root].next; key = p.tokens[key+1].next {
		if !p.says(p.tokens[key], memberCode) {
			continue
		}
		switch code := p.label(p.tokens[key+1]); {
		case !seen:
			p.result.Code, seen = code, true
		case code != p.result.Code:
			p.notes.add(memberCode, "is repeated", ", so the first counts")
		}
	}
}

func (p *Parser) isEmpty(data int32) bool {
	for element, end := p.items(data); element < end; element = p.tokens[element].next {
		t := p.tokens[element]
		if bare := t.kind == kindObject && t.next == element+1; !bare && !p.isNull(t) {
			return false
		}
	}
	return true
}

// presentMember takes null for absent: serialisers write unset fields so.
func (p *Parser) presentMember(object int32, name string) int32 {
	if index := p.member(object, name); index != absent && !p.isNull(p.tokens[index]) {
		return index
	}
	return absent
}

// sample is an element of data, with the members that place it.
type sample struct{ object, point, ts int32 }

func (s sample) unplaced() bool { return s.point == absent && s.ts == absent }

func (p *Parser) pointMember() string { return cmp.Or(p.options.PointMember, memberPoint) }

func (p *Parser) sampleAt(object int32) sample {
	return sample{object, p.presentMember(object, p.pointMember()), p.presentMember(object, memberTime)}
}

func (p *Parser) readData(data int32, at *stamp) error {
	number := 0
	for element, end := p.items(data); element < end; element = p.tokens[element].next {
		if p.isNull(p.tokens[element]) {
			p.notes.add(memberData, "has a null element", ", which is skipped")
			number++ // it may stand for a failed point: those after it keep their numbers
			continue
		}
		if err := p.wantObject(element, `an object or an array of objects in "data"`); err != nil {
			return err
		}
		s, point := p.sampleAt(element), ""
		switch {
		case s.point != absent:
			if point = p.label(p.tokens[s.point]); isBlank(point) {
				p.notes.add(p.pointMember(), "is blank or not a name", ", so its element is not stored")
				continue
			}
		case s.unplaced():
			if number > 0 || p.hasUnplaced(p.tokens[element].next, end) {
				point = p.keys.number(number)
			}
			number++
		}
		p.readSample(s, point, at)
	}
	return nil
}

// hasUnplaced tells whether any element in the range takes a number.
func (p *Parser) hasUnplaced(element, end int32) bool {
	for ; element < end; element = p.tokens[element].next {
		if t := p.tokens[element]; t.kind != kindObject || p.sampleAt(element).unplaced() {
			return true
		}
	}
	return false
}

func (p *Parser) readSample(s sample, point string, at *stamp) {
	if s.ts != absent {
		own := p.envelopeTime(p.tokens[s.ts])
		at = &own
		if values := p.member(s.object, memberValues); values != absent && p.tokens[values].kind == kindObject {
			p.addMembers(s.object, at, point, p.pointMember(), memberTime, memberValues)
			p.addMembers(values, at, point)
			return
		}
	}
	p.addMembers(s.object, at, point, p.pointMember(), memberTime)
}
