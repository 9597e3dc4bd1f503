package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/client"
)

// serverFlags are those of every command that talks to a running server.
func serverFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "server", Sources: variable("server"), Value: "http://127.0.0.1:8080", Usage: "the server's `URL`"},
		dataFlag(),
	}
}

func newClient(command *cli.Command) (*client.Client, error) {
	server := command.String("server")
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	if key := os.Getenv("MILLRACE_API_KEY"); key != "" {
		return client.New(server, key), nil
	}
	key, err := os.ReadFile(filepath.Join(command.String("data"), adminKeyFile))
	if err != nil {
		return nil, fmt.Errorf("no API key: set MILLRACE_API_KEY, or --data to the server's data folder: %w", err)
	}
	return client.New(server, string(key)), nil
}
