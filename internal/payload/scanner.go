package payload

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/model"
)

type tokenKind uint8

const (
	kindWord tokenKind = iota // unquoted: a number, true, null, idle; empty for the gap in [1,,2]
	kindQuoted
	kindObject
	kindArray
)

// token is one key or value. In a scanner's tokens, the contents of an object
// or array follow it directly, and each key is followed by its value.
//
// The compiler keeps a struct in registers only up to four fields: a fifth
// here makes parsing half as fast.
type token struct {
	span
	next      int32 // index of the first token that is not part of this one
	kind      tokenKind
	irregular bool // has an escape, a control character or bytes outside ASCII
}

// span is a token's place in the source, with its quotes or brackets.
type span struct{ start, end int32 }

func spanOf(start, end int) span { return span{int32(start), int32(end)} }

// scanner checks the syntax of lenient JSON, as Gson defines it. It leaves the
// meaning of texts and words to its caller, so that a bad one costs only itself.
type scanner struct {
	source   string
	pos      int
	depth    int
	maxDepth int
	err      error // the first one; after it the scanner stands at the end
	record   bool  // whether to fill tokens
	tokens   []token
}

const byteOrderMark = "\xef\xbb\xbf"

func (s *scanner) reset(source string, limits model.Limits) {
	s.source, s.pos, s.depth, s.err, s.tokens = source, 0, 0, nil, s.tokens[:0]
	s.maxDepth = cmp.Or(limits.Nesting, model.DefaultLimits.Nesting)
	if strings.HasPrefix(source, byteOrderMark) {
		s.pos = len(byteOrderMark)
	}
	if len(source) > math.MaxInt32 {
		s.fail("the payload is over 2 GiB")
	}
}

// finish checks that the document is followed by nothing but padding.
func (s *scanner) finish() error {
	for s.peek() == 0 && s.pos < len(s.source) {
		s.pos++
	}
	if s.pos < len(s.source) {
		s.expected("the end of the payload (several documents belong in one array)")
	}
	return s.err
}

func (s *scanner) value() token {
	switch s.peek() {
	case '{':
		return s.container(kindObject)
	case '[':
		return s.container(kindArray)
	default:
		return s.scalar("a value")
	}
}

func (s *scanner) container(kind tokenKind) token {
	index := len(s.tokens)
	t := s.emit(token{span: spanOf(s.pos, s.pos), kind: kind})
	if kind == kindObject {
		for more := s.enter('}'); more; more = s.advance('}') {
			s.key()
			s.value()
		}
	} else {
		for more := s.enter(']'); more; more = s.advance(']') {
			s.element()
		}
	}
	t.end, t.next = int32(s.pos), int32(len(s.tokens))
	if s.record {
		s.tokens[index] = t
	}
	return t
}

// enter steps over an opening bracket and tells whether an item follows.
func (s *scanner) enter(closer byte) bool {
	if s.depth++; s.depth > s.maxDepth {
		s.fail(fmt.Sprintf("the nesting is deeper than the limit of %d levels", s.maxDepth))
		return false
	}
	s.pos++
	return s.peek() != closer || s.advance(closer)
}

// advance steps over what follows an item and tells whether another comes.
func (s *scanner) advance(closer byte) bool {
	switch s.peek() {
	case ',', ';':
		s.pos++
		return true
	case closer:
		s.pos++
		s.depth--
	default:
		s.expected("',' or '" + string(rune(closer)) + "'")
	}
	return false
}

// key reads a member's name and the separator after it.
func (s *scanner) key() token {
	t := s.scalar("a key")
	switch c := s.peek(); {
	case c == '=' && strings.HasPrefix(s.source[s.pos:], "=>"):
		s.pos += 2
	case c == ':', c == '=':
		s.pos++
	default:
		s.expected("':' after the key")
	}
	return t
}

func (s *scanner) element() token {
	if c := s.peek(); c == ',' || c == ';' || c == ']' {
		return s.emit(token{span: spanOf(s.pos, s.pos)})
	}
	return s.value()
}

func (s *scanner) scalar(what string) token {
	if c := s.peek(); c == '"' || c == '\'' {
		return s.quoted(c)
	}
	source, start, end := s.source, s.pos, s.pos
	var seen byte
	for ; end < len(source) && !endsWord[source[end]]; end++ {
		seen |= source[end]
	}
	irregular := seen >= utf8.RuneSelf
	if end == start {
		s.expected(what)
	} else if !irregular || s.checkTypography(source[start:end]) {
		s.pos = end
	}
	return s.emit(token{span: spanOf(start, end), irregular: irregular})
}

// checkTypography refuses what a word processor leaves in pasted JSON, which
// would otherwise pass as part of an unquoted word.
func (s *scanner) checkTypography(word string) bool {
	at := strings.IndexFunc(word, func(r rune) bool {
		return unicode.In(r, unicode.Quotation_Mark, unicode.White_Space, unicode.Cf)
	})
	if at >= 0 {
		s.pos += at
		s.expected("plain ASCII quotes and spaces")
	}
	return at < 0
}

func (s *scanner) quoted(quote byte) token {
	source, start, irregular := s.source, s.pos, false
	for i := start + 1; i < len(source); i++ {
		c := source[i]
		if c == quote {
			s.pos = i + 1
			return s.emit(token{span: spanOf(start, s.pos), kind: kindQuoted, irregular: irregular})
		}
		if c == '\\' {
			irregular = true
			i++
		} else if c < ' ' || c >= utf8.RuneSelf {
			irregular = true
		}
	}
	s.fail("the payload is cut short: no closing quote for the text that starts")
	return token{}
}

func (s *scanner) emit(t token) token {
	if s.record {
		t.next = int32(len(s.tokens)) + 1
		s.tokens = append(s.tokens, t)
	}
	return t
}

// peek gives the next byte that is not space or comment, and 0 at the end.
func (s *scanner) peek() byte {
	if s.pos < len(s.source) {
		if c := s.source[s.pos]; c > ' ' && c != '#' && c != '/' {
			return c
		}
	}
	return s.skipSpace()
}

func (s *scanner) skipSpace() byte {
	for s.pos < len(s.source) {
		switch c := s.source[s.pos]; c {
		case ' ', '\t', '\n', '\r':
			s.pos++
		case '#', '/':
			if !s.skipComment() {
				return c
			}
		default:
			return c
		}
	}
	return 0
}

func (s *scanner) skipComment() bool {
	switch rest := s.source[s.pos:]; {
	case rest[0] == '#', strings.HasPrefix(rest, "//"):
		length := strings.IndexAny(rest, "\r\n")
		if length < 0 {
			length = len(rest)
		}
		s.pos += length
	case strings.HasPrefix(rest, "/*"):
		if length := strings.Index(rest[2:], "*/"); length >= 0 {
			s.pos += length + len("/**/")
		} else {
			s.fail("the payload is cut short: no end to the comment that starts")
		}
	default:
		return false
	}
	return true
}

func (s *scanner) expected(what string) {
	switch {
	case s.err != nil:
	case s.pos < len(s.source):
		_, size := utf8.DecodeRuneInString(s.source[s.pos:])
		s.fail(fmt.Sprintf("expected %s, found %+q", what, s.source[s.pos:s.pos+size]))
	case s.depth == 0:
		s.fail("the payload is empty: expected JSON")
	default:
		s.fail("the payload is cut short: expected " + what)
	}
}

func (s *scanner) fail(cause string) {
	if s.err == nil {
		s.err = errorAt(s.pos, cause)
	}
	s.pos = len(s.source)
}

func errorAt(offset int, cause string) error {
	return model.Invalidf("%s at byte %d", cause, offset)
}

var endsWord = func() (ends [256]bool) {
	for c := range ends {
		ends[c] = c <= ' ' || strings.IndexByte(`{}[]:,;=#/\"`, byte(c)) >= 0
	}
	return ends
}()
