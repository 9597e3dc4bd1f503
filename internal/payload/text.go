package payload

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errNotUTF8   = errors.New("is not valid UTF-8")
	errBadEscape = errors.New("has an invalid backslash escape")
)

// raw gives a token as it was sent.
func (s *scanner) raw(t token) string { return s.source[t.start:t.end] }

// unquoted gives it without its quotes, if it has any.
func (s *scanner) unquoted(t token) string {
	if t.kind == kindQuoted {
		return s.source[t.start+1 : t.end-1]
	}
	return s.raw(t)
}

// text gives what a word or a quoted text says, as valid UTF-8.
func (s *scanner) text(t token) (string, error) {
	text := s.unquoted(t)
	if !t.irregular {
		return text, nil
	}
	return unescape(text)
}

// says tells whether a key is name.
func (s *scanner) says(key token, name string) bool {
	text, err := s.text(key)
	return text == name && err == nil
}

// label gives the text of a value that names something: a device or a point.
// It is empty for a value that cannot.
func (s *scanner) label(t token) string {
	if t.kind == kindObject || t.kind == kindArray || s.isNull(t) {
		return ""
	}
	text, _ := s.text(t)
	return text
}

func (s *scanner) isNull(t token) bool { return t.kind == kindWord && isNullWord(s.raw(t)) }

func isNullWord(word string) bool { return word == "" || isKeyword(word, "null") }

// isKeyword ignores letter case, but only that of ASCII.
func isKeyword(word, keyword string) bool {
	return len(word) == len(keyword) && strings.EqualFold(word, keyword)
}

func isBlank(text string) bool {
	if text != "" && text[0] > ' ' && text[0] < utf8.RuneSelf {
		return false
	}
	return strings.TrimSpace(text) == ""
}

func unescape(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", errNotUTF8
	}
	before, rest, found := strings.Cut(text, `\`)
	if !found {
		return text, nil
	}
	var plain strings.Builder
	plain.Grow(len(text))
	for found {
		r, size := escaped(rest)
		if size == 0 {
			return "", errBadEscape
		}
		plain.WriteString(before)
		plain.WriteRune(r)
		before, rest, found = strings.Cut(rest[size:], `\`)
	}
	plain.WriteString(before)
	return plain.String(), nil
}

// escaped reads what follows a backslash. size is 0 if that is invalid.
func escaped(text string) (r rune, size int) {
	const letters, meanings = "\"'\\/\nbfnrt", "\"'\\/\n\b\f\n\r\t"
	if i := strings.IndexByte(letters, text[0]); i >= 0 {
		return rune(meanings[i]), 1
	}
	const unitSize = len("u0000")
	high, ok := codeUnit(text)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(high) {
		return high, unitSize
	}
	rest, paired := strings.CutPrefix(text[unitSize:], `\`)
	low, _ := codeUnit(rest)
	if r = utf16.DecodeRune(high, low); !paired || r == utf8.RuneError {
		return 0, 0
	}
	return r, 2*unitSize + 1
}

// codeUnit reads the uXXXX of an escape.
func codeUnit(text string) (rune, bool) {
	if len(text) < 5 || text[0] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(text[1:5], 16, 16)
	return rune(unit), err == nil
}
