package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db/sqlite"
)

func passwordCommand() *cli.Command {
	return &cli.Command{
		Name: "reset-password", ArgsUsage: "[EMAIL]", Flags: []cli.Flag{dataFlag()},
		Usage:       "Give a user, by default " + adminEmail + ", a new password",
		Description: "Takes it from MILLRACE_NEW_PASSWORD, or generates and prints one. The server may be running.",
		Action:      resetPassword,
	}
}

func resetPassword(ctx context.Context, command *cli.Command) (err error) {
	path := filepath.Join(command.String("data"), databaseFile)
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("set --data to the server's data folder: %w", err)
	}
	database, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Close()) }()
	users, err := auth.Open(ctx, database)
	if err != nil {
		return err
	}
	email, chosen := cmp.Or(command.Args().First(), adminEmail), os.Getenv("MILLRACE_NEW_PASSWORD")
	password := cmp.Or(chosen, auth.GeneratePassword())
	if err := users.SetPassword(ctx, email, password); err != nil {
		return err
	}
	if chosen != "" {
		password = "the one in MILLRACE_NEW_PASSWORD"
	}
	_, err = fmt.Fprintf(command.Root().Writer, "The password of %s is now %s\n", email, password)
	return err
}
