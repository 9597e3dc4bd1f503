package cmd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestDataGoesInAndOut(t *testing.T) {
	p, folder := startProcess(t, nil), t.TempDir()
	run := func(input string, args ...string) *exec.Cmd {
		command := millrace(t, nil, append([]string{args[0], args[1], "--server", p.HTTP, "--data", p.data}, args[2:]...)...)
		command.Stdin, command.Dir = strings.NewReader(input), folder
		return command
	}
	expectOutput(t, run("Site list\nName;Postcode\nMühle, old;01067\n;1\n;2\n", "import", "devices", "-"), false,
		"lines 4 to 5: the name is empty", "Imported 1 row: 1 created, 0 updated.", "2 rows failed")
	expectOutput(t, run("", "export", "devices"), true, `"Mühle, old",default,`)
	expectOutput(t, run("name\n", "import", "devices", "-"), false, "nothing to import")

	var history strings.Builder
	history.WriteString("time;level;note\n")
	for i := range 3000 { // several pieces
		fmt.Fprintf(&history, "31.01.2026 08:%02d:%02d;%d,5;%s\n", i/60, i%60, i, strings.Repeat("x", historyPieceBytes/1000))
	}
	importing := []string{"import", "telemetry", "--device", "Mühle, old", "-"}
	inBerlin := []string{"import", "telemetry", "--device", "Mühle, old", "--time-zone", "Europe/Berlin", "-"}
	expectOutput(t, run(history.String(), importing...), false, "line 2:", "set the time zone")
	expectOutput(t, run(history.String()+"yesterday;1;\n", inBerlin...), false, `line 3002: "yesterday"`, "Imported 3000 rows: 6000 values.")

	expectOutput(t, run("", "export", "telemetry", "--device", "Mühle, old", "--key", "level", "--from", "2026-01-31 07:49:59", "-o", "last.jsonl"), true)
	expectOutput(t, run("", "export", "telemetry", "--device", "press", "-o", "last.jsonl"), false, `no device is named "press"`)
	written, _ := os.ReadFile(filepath.Join(folder, "last.jsonl"))
	files, _ := os.ReadDir(folder)
	if want := `{"entity":"Mühle, old","key":"level","time":"2026-01-31T07:49:59Z","ts":1769845799000,"value":2999.5}` + "\n"; string(written) != want || len(files) != 1 {
		t.Errorf("the folder has %d files, and the export is %.300q", len(files), written)
	}
}
