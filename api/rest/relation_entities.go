package rest

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/relation"
)

// relatedBatch is within what a store reads by id at once.
const relatedBatch = 500

func (s *server) relatedEntityRoutes() {
	handle(s, post("/api/devices", tenantUsers, "Find the devices that relations lead to"), related[deviceSearchQuery](
		s.Relations, auth.TypeDevice, s.Entities.Devices, entity.Device.JSON, func(d entity.Device) string { return d.Type }))
	handle(s, post("/api/assets", tenantUsers, "Find the assets that relations lead to"), related[assetSearchQuery](
		s.Relations, auth.TypeAsset, s.Entities.Assets, entity.Asset.JSON, func(a entity.Asset) string { return a.Type }))
	handle(s, post("/api/entityViews", tenantUsers, "Find the entity views that relations lead to"), related[entityViewSearchQuery](
		s.Relations, auth.TypeEntityView, s.Entities.Views, entity.View.JSON, func(v entity.View) string { return v.Type }))
}

// The three queries differ only in the name of their list of types.
type (
	searchQuery struct {
		Parameters   relationsSearchParameters
		RelationType string
		Types        []string
	}
	deviceSearchQuery struct {
		Parameters   relationsSearchParameters `json:"parameters" required:"true"`
		RelationType string                    `json:"relationType" doc:"Default: Contains."`
		Types        []string                  `json:"deviceTypes" doc:"Default: all."`
	}
	assetSearchQuery struct {
		Parameters   relationsSearchParameters `json:"parameters" required:"true"`
		RelationType string                    `json:"relationType" doc:"Default: Contains."`
		Types        []string                  `json:"assetTypes" doc:"Default: all."`
	}
	entityViewSearchQuery struct {
		Parameters   relationsSearchParameters `json:"parameters" required:"true"`
		RelationType string                    `json:"relationType" doc:"Default: Contains."`
		Types        []string                  `json:"entityViewTypes" doc:"Default: all."`
	}
)

// related makes the handler that finds entities of one kind by their relations.
func related[Q deviceSearchQuery | assetSearchQuery | entityViewSearchQuery, T, J any](
	relations *relation.Service, entityType string, store *entity.Store[T], toJSON func(T) J, typeOf func(T) string,
) func(context.Context, *struct{ Body Q }) ([]J, error) {
	return func(ctx context.Context, in *struct{ Body Q }) ([]J, error) {
		q, caller := searchQuery(in.Body), callerOf(ctx)
		ids, err := relations.Reach(ctx, caller, q.Parameters.walk(), relation.TypeFilter{
			RelationType: cmp.Or(q.RelationType, relation.Contains), EntityTypes: []string{entityType},
		})
		slices.Sort(q.Types)
		answer := []J{}
		for batch := range slices.Chunk(ids, relatedBatch) {
			found, err := store.Briefs(ctx, caller, batch)
			if err != nil {
				return nil, err
			}
			for _, one := range found {
				if _, wanted := slices.BinarySearch(q.Types, typeOf(one)); wanted || len(q.Types) == 0 {
					answer = append(answer, toJSON(one))
				}
			}
		}
		return answer, err
	}
}
