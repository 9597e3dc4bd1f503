package rest

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// KindQuery is the input of a route that is written once for several kinds of
// entity, and so cannot name its parameters in tags. handleList describes them.
type KindQuery struct{ values url.Values }

// Resolve implements huma.Resolver.
func (q *KindQuery) Resolve(ctx huma.Context) []error {
	address := ctx.URL()
	q.values = address.Query()
	return nil
}

// ListQuery is KindQuery for a page.
type ListQuery struct {
	PageQuery
	KindQuery
}

// OwnerListQuery is ListQuery below a customer or a tenant.
type OwnerListQuery struct {
	IDPath
	ListQuery
}

// listParameter is a query parameter of a list. It has a filter unless it picks another answer than a page.
type listParameter struct {
	name, doc string
	filter    func(text string) (entity.Filter, error)
}

// filterBy makes the parameter of a filter whose argument parse reads.
func filterBy[V any](name, doc string, parse func(string) (V, error), filter func(V) entity.Filter) listParameter {
	return listParameter{name, doc, func(text string) (entity.Filter, error) {
		value, err := parse(text)
		if err != nil {
			return nil, model.Invalidf("%s %.64q is malformed. Expected: %s", name, text, doc)
		}
		return filter(value), nil
	}}
}

func verbatim(text string) (string, error) { return text, nil }

func filterByFlag(name, doc string, filter func(bool) entity.Filter) listParameter {
	return filterBy(name, "true or false. "+doc, strconv.ParseBool, filter)
}

func idsParameter(kind string) listParameter {
	return listParameter{name: kind + "Ids", doc: "Ids, separated by commas. The answer is an array of those that the caller may read."}
}

func (q *KindQuery) ids(parameter listParameter) (ids []uuid.UUID, _ error) {
	malformed := model.Invalidf("%s is required, and must be UUIDs separated by commas", parameter.name)
	for _, text := range listItems(q.values[parameter.name]...) {
		// For users, ThingsBoard's Python client sends its list as Python prints it: ['a', 'b'].
		id, err := uuid.Parse(strings.Trim(text, " []'"))
		if err != nil {
			return nil, malformed
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return nil, malformed
	}
	return ids, nil
}

func (q *KindQuery) filters(parameters []listParameter) (filters []entity.Filter, _ error) {
	for _, parameter := range parameters {
		if text := q.values.Get(parameter.name); text != "" && parameter.filter != nil {
			filter, err := parameter.filter(text)
			if err != nil {
				return nil, err
			}
			filters = append(filters, filter)
		}
	}
	return filters, nil
}

// listInput is a pointer to an input that is, or embeds, a KindQuery.
type listInput[I any] interface {
	*I
	filters(parameters []listParameter) ([]entity.Filter, error)
}

// handleList adds a GET route with further parameters, and hands its handler the filters among them.
func handleList[I, O any, P listInput[I]](s *server, r route, parameters []listParameter, handler func(context.Context, P, []entity.Filter) (O, error)) {
	handle(s, r, func(ctx context.Context, in *I) (nothing O, _ error) {
		filters, err := P(in).filters(parameters)
		if err != nil {
			return nothing, err
		}
		return handler(ctx, in, filters)
	})
	operation := s.api.OpenAPI().Paths[r.path].Get
	for _, parameter := range parameters {
		operation.Parameters = append(operation.Parameters,
			&huma.Param{Name: parameter.name, In: "query", Description: parameter.doc, Schema: &huma.Schema{Type: huma.TypeString}})
	}
}
