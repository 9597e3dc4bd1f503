package durable

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileIsReplacedAndNeverCutShort(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "record")
	if err := WriteFile(path, "first"); err != nil {
		t.Fatal(err)
	}
	reader, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if err := WriteFile(path, "second"); err != nil {
		t.Fatal(err)
	}
	before, _ := io.ReadAll(reader)
	after, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(dir); string(before) != "first" || string(after) != "second" || len(entries) != 1 {
		t.Errorf("an early reader has %q, a late one %q, and the folder %v", before, after, entries)
	}
}
