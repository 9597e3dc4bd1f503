// Package cmd is the command line: flags, configuration, and the choice of backends.
package cmd

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"
)

// Main runs the command in os.Args and exits.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := rootCommand().Run(ctx, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "millrace:", err)
		os.Exit(1)
	}
}

func rootCommand() *cli.Command {
	root := &cli.Command{
		Name: "millrace", Usage: "Take device reports through nine stages, and lose none", Suggest: true,
		Commands: append([]*cli.Command{serveCommand(), doctorCommand(), traceCommand(), benchCommand(), passwordCommand(), readyCommand(), configCommand()}, dataCommands()...),
	}
	pointAllToHelp(root)
	return root
}

func pointAllToHelp(command *cli.Command) {
	command.OnUsageError = pointToHelp
	for _, below := range command.Commands {
		pointAllToHelp(below)
	}
}

// pointToHelp keeps a page of help from hiding the error.
func pointToHelp(_ context.Context, command *cli.Command, err error, _ bool) error {
	return fmt.Errorf("%w; see %s --help", err, command.FullName())
}

// variable gives a flag's environment variable: --archive-every is MILLRACE_ARCHIVE_EVERY.
func variable(flag string) cli.ValueSourceChain {
	return cli.EnvVars("MILLRACE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}

func dataFlag() cli.Flag {
	return &cli.StringFlag{Name: "data", Sources: variable("data"), Value: "./data", Usage: "the `FOLDER` that holds everything Millrace stores"}
}
