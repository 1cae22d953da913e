package openclaw

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func TestRecordedSignaturesVerify(t *testing.T) {
	recordings := os.Getenv("NODEGATE_TEST_RECORDINGS")
	if recordings == "" {
		t.Skip("NODEGATE_TEST_RECORDINGS is not set")
	}
	files, _ := filepath.Glob(filepath.Join(recordings, "openclaw", "*.jsonl"))
	verified := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			var recorded struct {
				Frame struct {
					Method string         `json:"method"`
					Params jsontext.Value `json:"params"`
				} `json:"frame"`
			}
			var c connect
			if json.Unmarshal([]byte(line), &recorded) != nil || recorded.Frame.Method != "connect" {
				continue
			}
			if err := json.Unmarshal(recorded.Frame.Params, &c); err != nil {
				t.Fatal(err)
			}
			if c.Device == nil {
				continue
			}
			if refused := c.checkSignature(); refused != nil {
				t.Errorf("%s: %s", file, refused.Message)
			}
			verified++
			if c.Device.SignedAt++; c.checkSignature() == nil {
				t.Errorf("%s: the signature also fits another time", file)
			}
		}
	}
	if verified == 0 {
		t.Error("there is no recorded connect")
	}
	t.Logf("%d signatures", verified)
}
