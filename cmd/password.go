package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/auth"
)

func passwordCommand() *cli.Command {
	return &cli.Command{
		Name: "reset-password", ArgsUsage: "[EMAIL]", Flags: serveFlags(),
		Usage:       "Give a user, by default " + adminEmail + ", a new password, and let it log in if it was disabled or locked",
		Description: "Takes it from MILLRACE_NEW_PASSWORD, or generates and prints one. Give it the settings of serve;\nthe server may be running.",
		Action:      resetPassword,
	}
}

func resetPassword(ctx context.Context, command *cli.Command) (err error) {
	settings, err := readConfig(command)
	if err != nil {
		return err
	}
	database, err := openUsedDatabase(ctx, settings)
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
