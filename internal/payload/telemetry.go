package payload

// readTelemetry reads one of ThingsBoard's elements, or an array of them.
func (p *Parser) readTelemetry(index int32, fromGateway bool) error {
	for element, end := p.items(index); element < end; element = p.tokens[element].next {
		if err := p.wantObject(element, `an object such as {"temperature":21.5}`); err != nil {
			return err
		}
		if err := p.readElement(element, fromGateway); err != nil {
			return err
		}
	}
	return nil
}

func (p *Parser) readElement(element int32, fromGateway bool) error {
	ts, values := p.member(element, memberTime), absent
	if ts != absent || fromGateway {
		values = p.member(element, memberValues)
	}
	reserved := make([]string, 0, 3)
	if fromGateway && values != absent {
		reserved = append(reserved, memberMetadata)
	}
	var at stamp
	switch {
	case ts == absent:
	case values != absent:
		if err := p.wantObject(values, `an object in "values"`); err != nil {
			return err
		}
		at = p.envelopeTime(p.tokens[ts])
		// The members beside go first, so that those inside win a clash.
		p.addMembers(element, &at, "", append(reserved, memberTime, memberValues)...)
		p.addMembers(values, &at, "")
		return nil
	case !p.isOnlyMember(element, ts):
		if at = p.flatTime(p.tokens[ts]); at.fixed {
			reserved = append(reserved, memberTime)
		}
	}
	p.addMembers(element, &at, "", reserved...)
	return nil
}

func (p *Parser) isOnlyMember(object, value int32) bool {
	return value == object+2 && p.tokens[value].next == p.tokens[object].next
}

// readDevice opens one device's part of a gateway's message, and gives what it says of the device.
func (p *Parser) readDevice(shape string) (int32, error) {
	if err := p.wantObject(root, shape); err != nil {
		return absent, err
	}
	const name, value = root + 1, root + 2
	if len(p.tokens) == 1 {
		return absent, errorAt(int(p.tokens[root].start), "expected "+shape+", found no device")
	}
	if !p.isOnlyMember(root, value) {
		second := p.tokens[p.tokens[value].next]
		return absent, errorAt(int(second.start), "the message was not split by device: a second one starts")
	}
	p.result.Code, _ = p.text(p.tokens[name])
	return value, nil
}
