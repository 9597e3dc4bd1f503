package cmd

import (
	"os"
	"path/filepath"
	"testing"
)

func TestConfigIsExportedEditedAndApplied(t *testing.T) {
	p, folder := startProcess(t, nil), filepath.Join(t.TempDir(), "plant")
	config := func(succeeds bool, args []string, parts ...string) {
		t.Helper()
		args = append(append([]string{"config"}, args...), "--server", p.HTTP, "--data", p.data, folder)
		expectOutput(t, millrace(t, nil, args...), succeeds, parts...)
	}
	write := func(name, text string) {
		t.Helper()
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config(true, []string{"export"}, "Wrote 2 files")
	write("compose.yaml", "services: {}")
	write("device-profiles/Kiln.yml", "\uFEFFname: kiln\r\ndefaultQueue: Main\r\n")
	config(false, []string{"apply"}, `device-profiles/Kiln.yml: unknown field "defaultQueue"`)

	write("device-profiles/Kiln.yml", "name: kiln\npipeline:\n  keys:\n    temperature: {type: number, min: -40, max: 1400}\n")
	config(true, []string{"apply", "--dry-run"}, "+name: kiln\n", "+      max: 1400\n", "Would create 1, update 0, delete 0")
	p.Expect("GET /api/deviceProfiles?pageSize=9", "", 200, `"totalElements":1`)
	config(true, []string{"apply"}, "Created 1, updated 0")
	p.Expect("GET /api/deviceProfiles?pageSize=9", "", 200, `"name":"kiln"`)
	config(true, []string{"apply"}, "Created 0, updated 0")

	config(true, []string{"export"}, "Wrote 3 files")
	write("device-profiles/gone.yaml", "name: gone")
	config(true, []string{"export", "--prune"}, "Deleted device-profiles/gone.yaml")
	p.Expect("POST /api/config?dry_run=true", "{}", 400, "dry_run")
}
