package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/client"
	"github.com/millrace/millrace/internal/tenantconfig"
)

const configRoute = "/api/config"

func configCommand() *cli.Command {
	return &cli.Command{
		Name: "config", Usage: "Keep a tenant's profiles, rules and dashboards as files",
		Commands: []*cli.Command{
			{
				Name: "export", ArgsUsage: "FOLDER", Usage: "Write a YAML file for each", Action: withConfigFolder(exportConfig, true),
				Flags: append(serverFlags(), &cli.BoolFlag{Name: "prune", Usage: "delete the files of things that the server does not have"}),
			},
			{
				Name: "apply", ArgsUsage: "FOLDER", Usage: "Make the tenant match the files, all or nothing", Action: withConfigFolder(applyConfig, false),
				Flags: append(serverFlags(),
					&cli.BoolFlag{Name: "dry-run", Usage: "show the difference, and change nothing"},
					&cli.BoolFlag{Name: "prune", Usage: "delete the things that have no file"}),
			},
		},
	}
}

// configFolder keeps a path that the server names from leaving the folder.
type configFolder struct {
	*os.Root
	server  *client.Client
	command *cli.Command
	out     io.Writer
}

func withConfigFolder(work func(context.Context, configFolder) error, create bool) cli.ActionFunc {
	return func(ctx context.Context, command *cli.Command) error {
		if command.Args().Len() != 1 {
			return fmt.Errorf("give one folder: %s FOLDER", command.FullName())
		}
		server, err := newClient(command)
		if err == nil && create {
			err = os.MkdirAll(command.Args().First(), 0o755)
		}
		if err != nil {
			return err
		}
		root, err := os.OpenRoot(command.Args().First())
		if err != nil {
			return err
		}
		return errors.Join(work(ctx, configFolder{root, server, command, command.Root().Writer}), root.Close())
	}
}

// paths lists the YAML files one level down. Those at the top, and hidden ones such as .github's, are the repository's own.
func (f configFolder) paths() ([]string, error) {
	all, err := fs.Glob(f.FS(), "[^.]*/[^.]*")
	return slices.DeleteFunc(all, func(file string) bool {
		return !slices.Contains([]string{tenantconfig.Extension, ".yml"}, strings.ToLower(path.Ext(file)))
	}), err
}

func exportConfig(ctx context.Context, f configFolder) error {
	var files tenantconfig.Files
	if err := f.server.Get(ctx, configRoute, &files); err != nil {
		return err
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := errors.Join(f.MkdirAll(path.Dir(file), 0o755), f.WriteFile(file, []byte(files[file]), 0o644)); err != nil {
			return err
		}
	}
	fmt.Fprintf(f.out, "Wrote %d files to %s.\n", len(files), f.Name())
	present, err := f.paths()
	for _, file := range present {
		switch _, written := files[file]; {
		case written || !tenantconfig.IsFolder(path.Dir(file)):
		case f.command.Bool("prune"):
			err = errors.Join(err, f.Remove(file))
			fmt.Fprintf(f.out, "Deleted %s.\n", printable(file))
		default:
			fmt.Fprintf(f.out, "Kept %s, which is not from the server; --prune deletes it.\n", printable(file))
		}
	}
	return err
}

func (f configFolder) read() (tenantconfig.Files, error) {
	paths, err := f.paths()
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s has no files such as device-profiles/default.yaml: millrace config export writes them", f.Name())
	}
	if err != nil {
		return nil, err
	}
	files := tenantconfig.Files{}
	for _, file := range paths {
		text, err := f.ReadFile(file)
		if err != nil {
			return nil, err
		}
		// JSON would mend other bytes unasked.
		if files[file] = string(text); !utf8.Valid(text) {
			return nil, fmt.Errorf("%s is not UTF-8: save it as that", file)
		}
	}
	return files, nil
}

func applyConfig(ctx context.Context, f configFolder) error {
	files, err := f.read()
	if err != nil {
		return err
	}
	var differences []tenantconfig.Difference
	route := fmt.Sprintf("%s?dryRun=%t&prune=%t", configRoute, f.command.Bool("dry-run"), f.command.Bool("prune"))
	if err := f.server.Post(ctx, route, files, &differences); err != nil {
		return err
	}
	counts := map[string]int{}
	for _, difference := range differences {
		if counts[difference.Change]++; difference.Change == tenantconfig.Unlisted {
			fmt.Fprintf(f.out, "Only on the server: %s; --prune deletes it.\n", printable(difference.Path))
		}
		for line := range strings.Lines(difference.Diff) {
			fmt.Fprintln(f.out, printable(strings.TrimSuffix(line, "\n")))
		}
	}
	summary := "Created %d, updated %d, deleted %d.\n"
	if f.command.Bool("dry-run") {
		summary = "Would create %d, update %d, delete %d. Nothing was changed.\n"
	}
	_, err = fmt.Fprintf(f.out, summary, counts[tenantconfig.Created], counts[tenantconfig.Updated], counts[tenantconfig.Deleted])
	return err
}
