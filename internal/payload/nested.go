package payload

import (
	"encoding/json"
	"errors"

	"github.com/millrace/millrace/internal/model"
)

// compactor rewrites an object or array as strict, compact JSON.
type compactor struct {
	buffer []byte
	// nulled is set when a NaN or an infinity, which JSON lacks, became null.
	nulled bool
}

func (c *compactor) compact(s *scanner, index int32) (model.Value, error) {
	c.buffer, c.nulled = c.buffer[:0], false
	if err := c.write(s, index); err != nil {
		return model.Value{}, err
	}
	if sent := s.raw(s.tokens[index]); sent == string(c.buffer) {
		return model.JSON(sent), nil
	}
	return model.JSON(string(c.buffer)), nil
}

func (c *compactor) write(s *scanner, index int32) error {
	switch t := s.tokens[index]; t.kind {
	case kindObject:
		return c.writeContainer(s, index, '{', '}')
	case kindArray:
		return c.writeContainer(s, index, '[', ']')
	case kindWord:
		return c.writeWord(s, t)
	default:
		return c.writeText(s, t)
	}
}

func (c *compactor) writeContainer(s *scanner, index int32, opener, closer byte) error {
	c.buffer = append(c.buffer, opener)
	for item := index + 1; item < s.tokens[index].next; item = s.tokens[item].next {
		if item > index+1 {
			c.buffer = append(c.buffer, ',')
		}
		if opener == '{' {
			if err := c.writeText(s, s.tokens[item]); err != nil {
				return err
			}
			c.buffer = append(c.buffer, ':')
			item++
		}
		if err := c.write(s, item); err != nil {
			return err
		}
	}
	c.buffer = append(c.buffer, closer)
	return nil
}

func (c *compactor) writeWord(s *scanner, t token) error {
	word := s.raw(t)
	if number, _ := parseNumber(word); number.Kind() != model.KindNone {
		c.buffer = append(c.buffer, word...)
		return nil
	}
	switch value, err := wordValue(word); value.Kind() {
	case model.KindString:
		return c.writeText(s, t)
	case model.KindBool:
		c.buffer = append(c.buffer, value.String()...)
	default:
		c.buffer = append(c.buffer, "null"...)
		c.nulled = c.nulled || errors.Is(err, errNotFinite)
	}
	return nil
}

func (c *compactor) writeText(s *scanner, t token) error {
	text, err := s.text(t)
	if err != nil {
		return err
	}
	if sent := s.raw(t); sent[0] == '"' && (!t.irregular || json.Valid([]byte(sent))) {
		c.buffer = append(c.buffer, sent...)
		return nil
	}
	quoted, err := json.Marshal(text)
	c.buffer = append(c.buffer, quoted...)
	return err
}
