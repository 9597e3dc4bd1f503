package sheet

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/millrace/millrace/internal/model"
)

const (
	// textMark before a cell makes it text, as it does when typed into a spreadsheet.
	textMark = "'"
	// literalMark begins text with backslash escapes, for what a CSV cell would not keep.
	literalMark = textMark + `"`
	// formulaStarts includes the full-width forms, which East Asian spreadsheets take too.
	formulaStarts = "=+-@#＝＋－＠−"
)

// converted matches what a spreadsheet may take for a number, a date or a time.
var converted = regexp.MustCompile(`(?i)^(?:[\pN\pZ\p{Sc}.,:/%()'’+年月日-]|\d[et]|[ap]m$|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|` +
	`aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)+$`)

// guard gives the cell that a spreadsheet shows as text, and from which unguard gets text again.
func guard(text string) string {
	switch {
	case text != strings.TrimSpace(text), strings.ContainsAny(text, "\r\x00"), strings.HasPrefix(text, literalMark), !utf8.ValidString(text):
		return textMark + strconv.Quote(text)
	case needsMark(text):
		return textMark + text
	}
	return text
}

// unguard leaves alone an apostrophe that guard would not have written, as in 't Hooft.
func unguard(cell string) (text string, marked bool) {
	text, marked = strings.CutPrefix(cell, textMark)
	if strings.HasPrefix(cell, literalMark) {
		if literal, err := strconv.Unquote(text); err == nil {
			return literal, true
		}
	}
	if marked && needsMark(text) {
		return text, true
	}
	return cell, false
}

func needsMark(text string) bool {
	text = strings.TrimLeft(text, textMark)
	if first, _ := utf8.DecodeRuneInString(text); text == "" || strings.ContainsRune(formulaStarts, first) {
		return true
	}
	if value, _ := word(text); value.Kind() != model.KindString {
		return true
	}
	if strings.ContainsAny(text, "０１２３４５６７８９") {
		text = width.Fold.String(text)
	}
	return strings.ContainsAny(text, "0123456789") && converted.MatchString(text)
}
