package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/urfave/cli/v3"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/bulk"
	"github.com/millrace/millrace/internal/client"
	"github.com/millrace/millrace/internal/sheet"
)

// Files go to the server in pieces that each take it about a second at most.
const (
	entityPieceBytes  = 128 << 10
	historyPieceBytes = 1 << 20
)

// importParameters are the query parameters of the flags.
var importParameters = map[string]string{
	"dry-run": "dryRun", "decimal": "decimal", "text": "text", "device": "device", "time-zone": "timeZone", "date-order": "dateOrder",
}

func importCommands() []*cli.Command {
	return []*cli.Command{
		importCommand("devices", "Create or update a device for each row", bulk.EntityHeader(auth.TypeDevice), entityPieceBytes),
		importCommand("assets", "Create or update an asset for each row", bulk.EntityHeader(auth.TypeAsset), entityPieceBytes),
		importCommand("telemetry", "Store history: device,time,key,value or device,time and a column for each key", bulk.HistoryHeader, historyPieceBytes,
			&cli.StringFlag{Name: "device", Usage: "the device's `NAME`, for a file without that column"},
			&cli.StringFlag{Name: "time-zone", Usage: "the `ZONE` of times without an offset, such as Europe/Berlin or +08:00"},
			&cli.StringFlag{Name: "date-order", Usage: "the `ORDER` in dates such as 01/02/2026: dmy, mdy or ymd"},
		),
	}
}

func importCommand(name, usage string, header sheet.Names, pieceBytes int, flags ...cli.Flag) *cli.Command {
	return &cli.Command{
		Name: name, ArgsUsage: "FILE.csv", Usage: usage, DisableSliceFlagSeparator: true,
		Flags: slices.Concat(flags, []cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Usage: "check the file and show how its first rows are read, but store nothing"},
			&cli.StringFlag{Name: "decimal", Usage: "the decimal `MARK` in numbers such as 1,234: point or comma"},
			&cli.StringFlag{Name: "separator", Usage: "the `MARK` between cells, if the header does not show it: comma, semicolon, tab or bar"},
			&cli.StringSliceFlag{Name: "text", Usage: "a `COLUMN` whose cells are text, even where they look like numbers"},
		}, serverFlags()),
		Action: func(ctx context.Context, command *cli.Command) error {
			if command.Args().Len() != 1 {
				return fmt.Errorf("give one file, or - for standard input: millrace import %s FILE.csv", name)
			}
			server, err := newClient(command)
			if err != nil {
				return err
			}
			file, err := openInput(command.Args().First())
			if err != nil {
				return err
			}
			defer file.Close()
			job := importJob{command: command, server: server, file: file, progress: newProgress(command), noted: map[string]bool{}}
			return job.run(ctx, header, pieceBytes)
		},
	}
}

func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}

// importJob sends one file, and tells what became of it.
type importJob struct {
	command  *cli.Command
	server   *client.Client
	file     *os.File
	progress *progress

	pieces int
	total  bulk.Result
	noted  map[string]bool
}

func (j *importJob) run(ctx context.Context, header sheet.Names, pieceBytes int) error {
	options, err := sheet.ParseOptions(j.command.String("separator"), j.command.String("decimal"), j.command.String("date-order"), j.command.String("time-zone"))
	if err != nil {
		return err
	}
	table, err := sheet.Open(j.file, options, header)
	if err != nil {
		return err
	}
	for err == nil {
		var piece sheet.Piece
		if piece, err = table.NextPiece(pieceBytes); err == nil {
			err = j.send(ctx, piece)
		}
	}
	j.progress.clear()
	if j.pieces > 0 {
		fmt.Fprintln(j.command.Root().Writer, j.summary())
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case j.total.Failed > 0:
		return fmt.Errorf("%s failed: mend them and import the file again, which makes no duplicates", counted(j.total.Failed, "row"))
	case j.total.Imported == 0:
		return fmt.Errorf("there is nothing to import below the header on line %d", table.HeaderLine)
	}
	return nil
}

func (j *importJob) send(ctx context.Context, piece sheet.Piece) error {
	query := queryOf(j.command, importParameters)
	query.Set("separator", string(piece.Separator))
	query.Set("lineOffset", strconv.Itoa(piece.LineOffset))
	var result bulk.Result
	if err := j.server.Upload(ctx, "/api/import/"+j.command.Name+"?"+query.Encode(), piece.Text, &result); err != nil {
		// Not wrapped: a connection that ends early must not pass for the end of the file.
		return errors.New(err.Error())
	}
	j.report(result)
	j.pieces++
	j.total.Imported += result.Imported
	j.total.Created += result.Created
	j.total.Points += result.Points
	j.total.Failed += result.Failed
	if result.Stopped != "" {
		return errors.New(result.Stopped)
	}
	j.progress.show("%s%s done, %d failed", j.share(), counted(j.total.Imported, "row"), j.total.Failed)
	return nil
}

func (j *importJob) report(result bulk.Result) {
	say := func(out io.Writer, format string, args ...any) {
		j.progress.clear()
		fmt.Fprintln(out, printable(fmt.Sprintf(format, args...)))
	}
	root := j.command.Root()
	for i := 0; j.pieces == 0 && i < len(result.Preview); i++ {
		say(root.Writer, "line %d: %s", result.Preview[i].Line, result.Preview[i].Message)
	}
	for _, note := range result.Notes {
		if !j.noted[note.Message] {
			j.noted[note.Message] = true
			say(root.ErrWriter, "line %d: note: %s", note.Line, note.Message)
		}
	}
	for rest := result.Errors; len(rest) > 0; {
		alike := 1
		for alike < len(rest) && rest[alike] == (bulk.Remark{Line: rest[0].Line + alike, Message: rest[0].Message}) {
			alike++
		}
		if alike == 1 {
			say(root.ErrWriter, "line %d: %s", rest[0].Line, rest[0].Message)
		} else {
			say(root.ErrWriter, "lines %d to %d: %s", rest[0].Line, rest[alike-1].Line, rest[0].Message)
		}
		rest = rest[alike:]
	}
	if unlisted := result.Failed - len(result.Errors); unlisted > 0 {
		say(root.ErrWriter, "and %s after that", counted(unlisted, "more row"))
	}
}

// share is how much of the file has been read, if it has a size.
func (j *importJob) share() string {
	info, statErr := j.file.Stat()
	offset, seekErr := j.file.Seek(0, io.SeekCurrent)
	if statErr != nil || seekErr != nil || info.Size() == 0 {
		return ""
	}
	return fmt.Sprintf("%d%% read, ", min(99, offset*100/info.Size()))
}

func (j *importJob) summary() string {
	verb, detail := "Imported", counted(j.total.Points, "value")
	if j.command.Bool("dry-run") {
		verb = "Would import"
	}
	if j.command.Name != "telemetry" {
		detail = fmt.Sprintf("%d created, %d updated", j.total.Created, max(0, j.total.Imported-j.total.Created))
	}
	return fmt.Sprintf("%s %s: %s.", verb, counted(j.total.Imported, "row"), detail)
}

func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(count) + " " + noun + "s"
}
