package cmd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/source"
)

// declarations are the settings that only the file can hold.
type declarations struct {
	Ports   []fieldbus.PortConfig `yaml:"ports"`
	Brokers []source.BrokerConfig `yaml:"brokers"`
}

// applyFile sets the flags that nothing else has set, and gives the rest.
func applyFile(command *cli.Command, path string) (none declarations, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return none, errors.Unwrap(err) // the caller names the path
	}
	var file struct {
		Declared declarations         `yaml:",inline"`
		Flags    map[string]yaml.Node `yaml:",inline"`
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return none, err
	}
	var further yaml.Node
	if decoder.Decode(&further) == nil && further.Content[0].Tag != "!!null" {
		return none, fmt.Errorf("line %d: a second document begins here; remove the ---", further.Line)
	}
	for key, value := range file.Flags {
		if err := applyKey(command, key, &value); err != nil {
			return none, fmt.Errorf("line %d: %w", value.Line, err)
		}
	}
	return file.Declared, nil
}

func applyKey(command *cli.Command, key string, value *yaml.Node) error {
	known := []string{"ports", "brokers"}
	for _, flag := range command.Flags {
		if name := flag.Names()[0]; name != "config" && name != "help" {
			known = append(known, name)
		}
	}
	if !slices.Contains(known, key) {
		return fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(known, ", "))
	}
	var text string
	if err := value.Decode(&text); err != nil {
		return fmt.Errorf("%s takes one value", key)
	}
	if command.IsSet(key) || value.Tag == "!!null" {
		return nil
	}
	var on bool
	if _, isSwitch := command.Value(key).(bool); isSwitch && value.Decode(&on) == nil {
		text = fmt.Sprint(on) // YAML also writes yes and off
	}
	if err := command.Set(key, text); err != nil {
		return fmt.Errorf("%s is %q: %w", key, text, err)
	}
	return nil
}
