package cmd

import "github.com/urfave/cli/v3"

// dataCommands take data in and give it out.
func dataCommands() []*cli.Command { return nil }
