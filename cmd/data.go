package cmd

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"
)

// dataCommands take data in and give it out.
func dataCommands() []*cli.Command {
	return []*cli.Command{
		{Name: "import", Usage: "Take devices, assets or history in from a CSV file", Commands: importCommands()},
		{Name: "export", Usage: "Write history or the list of devices to a file", Commands: exportCommands()},
	}
}

// queryOf turns the flags that were given into the query parameters that they stand for.
func queryOf(command *cli.Command, parameters map[string]string) url.Values {
	query := url.Values{}
	for flag, parameter := range parameters {
		if !command.IsSet(flag) {
			continue
		}
		if values, repeated := command.Value(flag).([]string); repeated {
			query[parameter] = values
		} else {
			query.Set(parameter, fmt.Sprint(command.Value(flag)))
		}
	}
	return query
}

// progress keeps one line up to date on a terminal. Elsewhere it prints a line now and then.
type progress struct {
	out      io.Writer
	terminal bool
	shownAt  time.Time
}

func newProgress(command *cli.Command) *progress {
	out := command.Root().ErrWriter
	file, isFile := out.(*os.File)
	return &progress{out: out, terminal: isFile && term.IsTerminal(int(file.Fd())), shownAt: time.Now()}
}

func (p *progress) show(format string, args ...any) {
	every, ending := 5*time.Second, "\n"
	if p.terminal {
		every, ending = 200*time.Millisecond, ""
	}
	if time.Since(p.shownAt) >= every {
		p.clear()
		fmt.Fprintf(p.out, format+ending, args...)
		p.shownAt = time.Now()
	}
}

// clear makes way for other output.
func (p *progress) clear() {
	if p.terminal {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
