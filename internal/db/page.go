package db

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/model"
)

const maxSearchLength = 255

// PageLink asks for one page of a list, in ThingsBoard's terms.
type PageLink struct {
	PageSize     int
	Page         int // from 0
	TextSearch   string
	SortProperty string
	SortOrder    string // ASC or DESC, in any letter case; ASC if empty
}

// Page is one page of a list, with exact totals.
type Page[T any] struct {
	Data          []T   `json:"data"`
	TotalPages    int64 `json:"totalPages"`
	TotalElements int64 `json:"totalElements"`
	HasNext       bool  `json:"hasNext"`
}

// Listing says how a table is sorted and searched. Its values are SQL
// expressions, so they never come from a user.
type Listing struct {
	// Sort gives the column of each sortProperty.
	Sort map[string]string
	// Search lists the columns that textSearch looks in.
	Search []string
	// Lowered takes the place of Search in a large table: one column with all that is searched, in lower case.
	Lowered string
}

// Paginate reads one page of query, which holds the caller's conditions. Rows
// are in the order of their id column, which also breaks ties.
func Paginate[T any](query *gorm.DB, link PageLink, listing Listing) (Page[T], error) {
	page := Page[T]{Data: []T{}}
	if err := link.check(); err != nil {
		return page, err
	}
	order, err := listing.order(link)
	if err != nil {
		return page, err
	}
	query = listing.search(query.Model(new(T)), link.TextSearch).Session(&gorm.Session{})
	if err := query.Count(&page.TotalElements).Error; err != nil {
		return page, fmt.Errorf("count rows: %w", err)
	}
	if page.TotalElements > 0 {
		page.TotalPages = (page.TotalElements-1)/int64(link.PageSize) + 1
	}
	if int64(link.Page) >= page.TotalPages { // which also keeps the offset from overflowing
		return page, nil
	}
	page.HasNext = int64(link.Page)+1 < page.TotalPages
	limit := int(min(int64(link.PageSize), page.TotalElements)) // GORM allocates as many
	if err := query.Order(order).Offset(link.Page * link.PageSize).Limit(limit).Find(&page.Data).Error; err != nil {
		return page, fmt.Errorf("read page %d: %w", link.Page, err)
	}
	return page, nil
}

// MapPage converts the items of a page.
func MapPage[T, U any](page Page[T], convert func(T) U) Page[U] {
	data := make([]U, len(page.Data))
	for i, item := range page.Data {
		data[i] = convert(item)
	}
	return Page[U]{Data: data, TotalPages: page.TotalPages, TotalElements: page.TotalElements, HasNext: page.HasNext}
}

// Storable tells whether every dialect can hold text: it is UTF-8 without NUL.
func Storable(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

// MakeStorable mends text, for a log that must not refuse what it describes.
func MakeStorable(text string) string {
	if Storable(text) {
		return text
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func (link PageLink) check() error {
	switch {
	case link.PageSize < 1:
		return model.Invalidf("pageSize is required and must be 1 or more")
	case link.Page < 0:
		return model.Invalidf("page must be 0 or more")
	case !Storable(link.TextSearch) || utf8.RuneCountInString(link.TextSearch) > maxSearchLength:
		return model.Invalidf("textSearch must be UTF-8 text of at most %d characters, without NUL", maxSearchLength)
	}
	return nil
}

func (l Listing) order(link PageLink) (string, error) {
	if link.SortProperty == "" {
		return "id", nil
	}
	direction := strings.ToUpper(link.SortOrder)
	if direction != "" && direction != "ASC" && direction != "DESC" {
		return "", model.Invalidf("sortOrder %q is not ASC or DESC", link.SortOrder)
	}
	column, ok := l.Sort[link.SortProperty]
	if !ok {
		return "", model.Invalidf("sortProperty %q is not one of %s", link.SortProperty, strings.Join(slices.Sorted(maps.Keys(l.Sort)), ", "))
	}
	return column + " " + direction + ", id " + direction, nil
}

// search keeps the rows that have text, in any letter case, in a searched column.
func (l Listing) search(query *gorm.DB, text string) *gorm.DB {
	switch {
	case text != "" && l.Lowered != "":
		return query.Where(l.Lowered+" "+like, likePattern(strings.ToLower(text)))
	case text == "" || len(l.Search) == 0:
		return query
	}
	test, pattern := containing(text, query.Name() == "sqlite")
	condition := "(" + strings.Join(l.Search, " "+test+" OR ") + " " + test + ")"
	return query.Where(condition, slices.Repeat([]any{pattern}, len(l.Search))...)
}

const like = `LIKE ? ESCAPE '\'`

func likePattern(text string) string { return "%" + likeEscaper.Replace(text) + "%" }

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// containing gives a test that copies no column, as LOWER would. LIKE is the
// quickest, but can be relied on to ignore the case only of ASCII letters.
func containing(text string, sqlite bool) (test, pattern string) {
	switch likeWillDo := !strings.ContainsFunc(text, func(letter rune) bool { return letter > unicode.MaxASCII && hasCase(letter) }); {
	case likeWillDo && sqlite:
		return like, likePattern(text)
	case likeWillDo:
		return "I" + like, likePattern(text)
	case sqlite:
		return "GLOB ?", "*" + inEveryCase(text, globEscaper.Replace) + "*"
	}
	return "~ ?", inEveryCase(text, regexp.QuoteMeta)
}

var globEscaper = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

func hasCase(letter rune) bool { return unicode.SimpleFold(letter) != letter }

// inEveryCase writes each letter as a class such as [öÖ], and has escape write the other characters.
func inEveryCase(text string, escape func(string) string) string {
	var pattern strings.Builder
	for _, letter := range text {
		if !hasCase(letter) {
			pattern.WriteString(escape(string(letter)))
			continue
		}
		class := []rune{letter}
		for other := unicode.SimpleFold(letter); other != letter; other = unicode.SimpleFold(other) {
			class = append(class, other)
		}
		pattern.WriteString("[" + string(class) + "]")
	}
	return pattern.String()
}
