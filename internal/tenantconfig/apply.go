package tenantconfig

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// What a Difference can be.
const (
	Created = "CREATED"
	Updated = "UPDATED"
	Deleted = "DELETED"
	// Unlisted is a thing that has no file, and is kept.
	Unlisted = "UNLISTED"
)

// Options say how to apply files.
type Options struct {
	DryRun bool `query:"dryRun" doc:"Tell the difference, and change nothing."`
	Prune  bool `query:"prune" doc:"Delete what has no file."`
}

// Difference is one thing in which the files and the tenant differ.
type Difference struct {
	Path   string `json:"path"`
	Change string `json:"change" doc:"CREATED, UPDATED, DELETED, or UNLISTED for a thing that has no file and is kept."`
	Diff   string `json:"diff" doc:"A unified diff of what export gives before and after."`
}

var errRehearsed = errors.New("only a rehearsal")

// Apply makes the caller's tenant match the files, in one transaction. A dry run makes every check that a real one does.
func (s Service) Apply(ctx context.Context, caller auth.Caller, files Files, options Options) ([]Difference, error) {
	wishes, err := s.parse(files)
	if err != nil {
		return nil, err
	}
	// Only saving shows whether a file that leaves out defaults changes anything.
	run := application{Service: s, caller: caller, wishes: wishes, prune: options.Prune}
	if err := s.DB.Write(ctx, func(tx *db.Tx) error { return cmp.Or(run.apply(tx), errRehearsed) }); !errors.Is(err, errRehearsed) {
		return nil, err
	}
	if options.DryRun {
		return run.differences, nil
	}
	run.needless = run.unchanged
	return run.differences, s.DB.Write(ctx, run.apply)
}

func (s Service) parse(files Files) (map[string]wish, error) {
	folders := map[string]folder{}
	for _, folder := range s.folders() {
		folders[folder.folderName()] = folder
	}
	wishes := map[string]wish{}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		folder := folders[path.Dir(file)]
		if folder == nil {
			return nil, model.Invalidf("%s: move it into one of the folders %s", file, strings.Join(slices.Sorted(maps.Keys(folders)), ", "))
		}
		var err error
		if wishes[file], err = folder.parse(files[file]); err != nil {
			return nil, model.Invalidf("%s: %v", file, err)
		}
	}
	return wishes, nil
}

// application is one Apply.
type application struct {
	Service
	caller auth.Caller
	wishes map[string]wish
	prune  bool
	// needless has the files that a rehearsal found to change nothing.
	needless map[string]bool

	differences []Difference
	unchanged   map[string]bool
	// files has the file of each thing that has one.
	files map[uuid.UUID]string
}

func (a *application) apply(tx *db.Tx) error {
	a.differences, a.unchanged, a.files = []Difference{}, map[string]bool{}, map[uuid.UUID]string{}
	folders := a.folders()
	before := make([][]item, len(folders))
	for i, folder := range folders {
		var err error
		if before[i], err = folder.items(tx.DB, a.caller); err != nil {
			return err
		}
	}
	for i, folder := range folders {
		if err := a.save(tx, folder, before[i]); err != nil {
			return err
		}
	}
	for i, folder := range slices.Backward(folders) {
		if err := a.removeUnlisted(tx, folder, before[i]); err != nil {
			return err
		}
	}
	for i, folder := range folders {
		after, err := folder.items(tx.DB, a.caller)
		if err != nil {
			return err
		}
		a.compare(before[i], after)
	}
	return nil
}

// save matches files to things by name. Those that share a name go by their files' names, and then by order.
func (a *application) save(tx *db.Tx, folder folder, stored []item) error {
	for _, file := range slices.Sorted(maps.Keys(a.wishes)) {
		if path.Dir(file) != folder.folderName() {
			continue
		}
		wish, match := a.wishes[file], a.match(file, stored)
		id := match.id
		if id == uuid.Nil || !a.needless[file] {
			var err error
			if id, err = wish.grant(tx, a.caller, id); err != nil {
				return naming(file, err)
			}
		}
		a.files[id] = file
	}
	return nil
}

func (a *application) match(file string, stored []item) (match item) {
	for _, item := range slices.Backward(stored) {
		switch {
		case item.name != a.wishes[file].name || a.files[item.id] != "":
		case item.path == file:
			return item
		case a.wishes[item.path].name != item.name:
			match = item
		}
	}
	return match
}

func (a *application) removeUnlisted(tx *db.Tx, folder folder, stored []item) error {
	for _, item := range stored {
		if a.prune && a.files[item.id] == "" {
			if err := folder.remove(tx, a.caller, item.id); err != nil {
				return naming(item.path, err)
			}
		}
	}
	return nil
}

func (a *application) compare(before, after []item) {
	was := map[uuid.UUID]string{}
	for _, item := range before {
		was[item.id] = item.text
		if a.prune && a.files[item.id] == "" {
			a.note(item.path, Deleted, item.text, "")
		}
	}
	for _, item := range after {
		file := a.files[item.id]
		switch old, existed := was[item.id]; {
		case !existed:
			a.note(file, Created, "", item.text)
		case old != item.text:
			a.note(cmp.Or(file, item.path), Updated, old, item.text)
		case file == "":
			a.note(item.path, Unlisted, "", "")
		default:
			a.unchanged[file] = true
		}
	}
}

func (a *application) note(file, change, before, after string) {
	a.differences = append(a.differences, Difference{file, change, udiff.Unified("a/"+file, "b/"+file, before, after)})
}

// naming puts the file ahead of an error that is the caller's to mend.
func naming(file string, err error) error {
	if refusal, ok := errors.AsType[*model.CallerError](err); ok {
		return &model.CallerError{Kind: refusal.Kind, Message: file + ": " + refusal.Message}
	}
	return err
}
