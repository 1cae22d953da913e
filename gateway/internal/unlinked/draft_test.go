package unlinked

import (
	"os"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestHiddenDraftRemovesOnlyWhatWasAbandoned(t *testing.T) {
	dir := t.TempDir()
	folder := must(os.OpenRoot(dir))
	defer folder.Close()
	must(folder.Create(".nodegate-notes.part")).Close()
	live, killed := must(newHiddenDraft(folder)), must(newHiddenDraft(folder))
	must(live.WriteString("whole"))
	killed.Close()

	must(newHiddenDraft(folder)).Discard()
	if err := live.Publish("file"); err != nil {
		t.Fatal(err)
	}
	live.Discard()
	entries := must(os.ReadDir(dir))
	if len(entries) != 2 || entries[0].Name() != ".nodegate-notes.part" || string(must(folder.ReadFile("file"))) != "whole" {
		t.Fatalf("the folder holds %v", entries)
	}
}
