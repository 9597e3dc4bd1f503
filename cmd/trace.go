package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/outbox"
	"github.com/millrace/millrace/tracelog"
)

const maxShownPayload = 2000

func traceCommand() *cli.Command {
	return &cli.Command{
		Name: "trace", ArgsUsage: "ID", Usage: "Print a report's way through the stages",
		Flags:  append(serverFlags(), &cli.BoolFlag{Name: "json", Usage: "print the API's answer, with the whole payload"}),
		Action: runTrace,
	}
}

type traceAnswer struct {
	tracelog.Trace
	Alarms   []struct{ Type, Severity, Status string }
	Commands []outbox.Command
}

func runTrace(ctx context.Context, command *cli.Command) error {
	if command.Args().Len() != 1 {
		return errors.New("give one trace id: millrace trace ID")
	}
	server, err := newClient(command)
	if err != nil {
		return err
	}
	var body []byte
	if err := server.Get(ctx, "/workflow/trace/"+url.PathEscape(strings.TrimSpace(command.Args().First())), &body); err != nil {
		return err
	}
	if command.Bool("json") {
		_, err := command.Root().Writer.Write(body)
		return err
	}
	var trace traceAnswer
	if err := json.Unmarshal(body, &trace); err != nil {
		return fmt.Errorf("decode the server's answer: %w", err)
	}
	return printTrace(command.Root().Writer, &trace)
}

func printTrace(out io.Writer, trace *traceAnswer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), " "))
	}
	row("Trace", trace.TraceID)
	row("Status", trace.Status+" "+trace.Message)
	row("Device", trace.DeviceCode)
	row("Topic", trace.Topic)
	row("Arrived", time.UnixMilli(trace.StartedMs).Format("2006-01-02 15:04:05.000 MST"))
	row("Payload", cmp.Or(trace.PayloadError, shownPayload(trace.Text)))
	for _, alarm := range trace.Alarms {
		row("Alarm", fmt.Sprintf("%s, %s, now %s", alarm.Type, alarm.Severity, alarm.Status))
	}
	for _, command := range trace.Commands {
		row("Command", fmt.Sprintf("%s, %s to %s: %s %s", command.Name, command.Kind, command.Target, command.State, command.Error))
	}
	if len(trace.Nodes) > 0 {
		row()
		row("NODE", "ATTEMPT", "STATUS", "COST", "MESSAGE")
	}
	for _, node := range trace.Nodes {
		cost := "-"
		if node.CostMs != nil {
			cost = fmt.Sprintf("%.3f ms", *node.CostMs)
		}
		row(node.NodeCode, strconv.Itoa(node.Attempt), node.Status, cost, node.Message)
	}
	return table.Flush()
}

func shownPayload(payload *string) string {
	switch {
	case payload == nil:
		return "(not kept)"
	case len(*payload) > maxShownPayload:
		return fmt.Sprintf("%s… (%d bytes; --json gives all)", strings.ToValidUTF8((*payload)[:maxShownPayload], ""), len(*payload))
	default:
		return *payload
	}
}

// printable keeps a device's text from steering the terminal.
func printable(text string) string {
	var shown strings.Builder
	for _, letter := range text {
		if unicode.IsPrint(letter) {
			shown.WriteRune(letter)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(letter), "'"))
		}
	}
	return shown.String()
}
