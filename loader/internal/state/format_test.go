package state

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
)

// The file holds the head and the records of a real lake, and must never be changed. A key that a release no longer
// reads would be lost at its first commit.
func TestTheStateOfFormat1IsReadWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
	if len(lines) != 5 {
		t.Fatalf("the file has %d lines", len(lines))
	}
	for i, stored := range lines {
		var value any = &Record{}
		if i == 0 {
			value = &Head{}
		}
		if err := json.Unmarshal(stored, value); err != nil {
			t.Fatal(err)
		}
		if again, err := json.Marshal(value); err != nil || !bytes.Equal(again, stored) {
			t.Errorf("line %d would be stored again as %s (%v)", i+1, again, err)
		}
	}
}
