package attribute

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// copyToView renews the copies of a view that is saved. A caller who cannot read
// the target leaves them as they are: even a fresher value would be a gain.
func (s *Service) copyToView(tx *db.Tx, change entity.Change, view entity.View) error {
	target, err := s.sources.Entities.SubjectIn(tx.DB, change.Caller, auth.Read, model.EntityID{EntityType: view.TargetType, ID: view.TargetID})
	switch {
	case errors.Is(err, model.ErrForbidden), errors.Is(err, model.ErrNotFound):
		return nil
	case err != nil:
		return err
	}
	old, _ := change.Old.(entity.View)
	for _, scope := range model.Scopes {
		var values []model.Datum
		if keys := shownKeys(view, scope); len(keys) > 0 {
			if values, err = read(tx.DB, target.ID, scope, keys); err != nil {
				return err
			}
		}
		if err := s.Remove(tx, change.Subject, scope, lacking(values, shownKeys(old, scope))); err != nil {
			return err
		}
		if err := s.Put(tx, change.Subject, scope, values); err != nil {
			return err
		}
	}
	return nil
}

func shownKeys(view entity.View, scope model.Scope) []string {
	keys := view.Keys.Attributes
	return map[model.Scope][]string{model.ClientScope: keys.CS, model.ServerScope: keys.SS, model.SharedScope: keys.SH}[scope]
}

// lacking gives the keys that are not among the sorted values.
func lacking(values []model.Datum, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, found := slices.BinarySearchFunc(values, model.Datum{Key: key}, byKey)
		return found
	})
}
