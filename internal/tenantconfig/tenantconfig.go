// Package tenantconfig writes a tenant's profiles, rules and dashboards as
// files fit for git, and applies such files. Things are matched by name and
// files hold no secret, so the same files serve several installations.
package tenantconfig

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/yamljson"
)

// Extension ends the name of each exported file.
const Extension = ".yaml"

// Files has the text of each file by its path, such as "dashboards/Kilns.yaml".
type Files map[string]string

// Service is safe for concurrent use.
type Service struct {
	DB       db.DB
	Entities *entity.Service
	Actions  *action.Service
}

// item is one stored thing as a file.
type item struct {
	id               uuid.UUID
	name, path, text string
}

// Export gives a file for each thing of the caller's tenant.
func (s Service) Export(ctx context.Context, caller auth.Caller) (Files, error) {
	files := Files{}
	for _, folder := range s.folders() {
		items, err := folder.items(s.DB.Read(ctx), caller)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			files[item.path] = item.text
		}
	}
	return files, nil
}

// folder is a kind without its type parameters.
type folder interface {
	// items lists what is stored, oldest first.
	items(handle *gorm.DB, caller auth.Caller) ([]item, error)
	folderName() string
	// parse reads a file.
	parse(text string) (wish, error)
	remove(tx *db.Tx, caller auth.Caller, id uuid.UUID) error
}

// wish is a file that has been read.
type wish struct {
	name string
	// grant saves it over the thing with this id, or for uuid.Nil as a new one, and gives the id.
	grant func(tx *db.Tx, caller auth.Caller, id uuid.UUID) (uuid.UUID, error)
}

// kind is one folder: entities of type T as documents of type D.
type kind[T, D any] struct {
	folder, entityType string
	identify           func(*T) (uuid.UUID, string)
	nameOf             func(*D) string
	describe           func(handle *gorm.DB, stored *T) (D, error)
	// save puts the document into stored, which is the zero T for a new one, and saves that.
	save   func(tx *db.Tx, caller auth.Caller, stored *T, document *D) error
	delete func(tx *db.Tx, caller auth.Caller, id uuid.UUID) error
}

func (k kind[T, D]) folderName() string { return k.folder }

func (k kind[T, D]) remove(tx *db.Tx, caller auth.Caller, id uuid.UUID) error {
	return k.delete(tx, caller, id)
}

func (k kind[T, D]) items(handle *gorm.DB, caller auth.Caller) ([]item, error) {
	if err := caller.Check(auth.Read, auth.Subject{Type: k.entityType, TenantID: caller.TenantID}); err != nil {
		return nil, err
	}
	var stored []T
	if err := handle.Where("tenant_id = ?", caller.TenantID).Order("created_time, id").Find(&stored).Error; err != nil {
		return nil, fmt.Errorf("read %s: %w", k.folder, err)
	}
	items, taken := make([]item, len(stored)), map[string]bool{}
	for i := range stored {
		item := &items[i]
		item.id, item.name = k.identify(&stored[i])
		item.path = k.folder + "/" + fileName(item.name, taken)
		document, err := k.describe(handle, &stored[i])
		if err == nil {
			item.text, err = yamljson.Marshal(document)
		}
		if err != nil {
			return nil, fmt.Errorf("write %s: %w", item.path, err)
		}
	}
	return items, nil
}

func (k kind[T, D]) parse(text string) (wish, error) {
	var document D
	if err := yamljson.Unmarshal(text, &document); err != nil {
		return wish{}, err
	}
	return wish{k.nameOf(&document), func(tx *db.Tx, caller auth.Caller, id uuid.UUID) (uuid.UUID, error) {
		var stored T
		if id != uuid.Nil {
			if err := tx.Take(&stored, "id = ?", id).Error; err != nil {
				return id, fmt.Errorf("read %s %s: %w", k.entityType, id, err)
			}
		}
		err := k.save(tx, caller, &stored, &document)
		id, _ = k.identify(&stored)
		return id, err
	}}, nil
}

// deviceNames cannot name a file on Windows, with any extension.
var deviceNames = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)

// fileName is one that every system can hold, and that differs from those taken in more than letter case.
func fileName(name string, taken map[string]bool) string {
	const maxLetters = 50
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	letters := []rune(strings.Join(words, "-"))
	stem := string(letters[:min(len(letters), maxLetters)])
	if stem == "" || deviceNames.MatchString(stem) {
		stem += "_"
	}
	file := stem
	for n := 2; taken[file]; n++ {
		file = fmt.Sprintf("%s_%03d", stem, n) // sorts after stem's file, and in order
	}
	taken[file] = true
	return file + Extension
}
