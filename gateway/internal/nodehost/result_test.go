package nodehost

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func fill(output *spool, text string) error {
	for piece := range slices.Chunk([]byte(text), 10_007) {
		if _, err := output.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func TestResultsAreTheSameWhereverTheyAreKept(t *testing.T) {
	long, blank := strings.Repeat("é€😀x", 60_000), strings.Repeat(" \u2003\n", 60_000)
	photo := string(Photo(8, 6)) + long
	video, sound, avif := Video(500_000), Container("mp42", 500_000, "soun"), Container("avif", 100)
	for _, test := range []struct {
		name, output string
		want         any
	}{
		{"nothing", "", nil},
		{"white space", byteOrderMark + blank, nil},
		{"a number", "7\n", 7},
		{"JSON", byteOrderMark + blank + `{"a":"` + long + `"}` + blank, Object{"a": long}},
		{"cut JSON", `{"a":"` + long, Object{"text": `{"a":"` + long}},
		{"two values", "1\n2\n", Object{"text": "1\n2\n"}},
		{"text", "\x00\\" + long + "\n", Object{"text": "\x00\\" + long + "\n"}},
		{"a cut character", long + "\xe2\x82", Object{"base64": Base64([]byte(long + "\xe2\x82"))}},
		{"a video", string(video), Object{"format": "mp4", "base64": Base64(video)}},
		{"sound in a video's container", string(sound), Object{"base64": Base64(sound)}},
		{"an AVIF", string(avif), Object{"base64": Base64(avif)}},
		{"a photo", photo, Object{"format": "jpg", "width": 8, "height": 6, "base64": Base64([]byte(photo))}},
	} {
		for place, dir := range map[string]string{"disk": t.TempDir(), "memory": filepath.Join(t.TempDir(), "missing")} {
			t.Run(test.name+" in "+place, func(t *testing.T) {
				space := newSpoolSpace(dir)
				output := &spool{space: space}
				Check(t, fill(output, test.output))
				result, err := resultOf(output)
				Check(t, err)
				var text bytes.Buffer
				Check(t, result.WriteJSON(&text))
				var got any
				if text.Len() > 0 {
					Check(t, json.Unmarshal(text.Bytes(), &got))
				}
				if JSON(got) != JSON(test.want) {
					t.Errorf("got %.200s, want %.200s", JSON(got), JSON(test.want))
				}
				Check(t, result.Close())
				Equal(t, "the room still taken", space.disk.used+space.memory.used, 0)
			})
		}
	}
}

func TestSpoolGoesOnInMemoryWhenTheDiskFails(t *testing.T) {
	text := strings.Repeat("0123456", 100_000)
	output := &spool{space: newSpoolSpace(t.TempDir())}
	defer output.Close()
	Check(t, fill(output, text))
	output.diskErr = os.ErrInvalid
	Check(t, fill(output, text))
	got, err := io.ReadAll(output.section(0, output.size))
	Check(t, err)
	Equal(t, "the output is whole", string(got) == text+text, true)
}

func TestSpoolsShareTheirBounds(t *testing.T) {
	for refusal, dir := range map[string]string{"1 MiB together": t.TempDir(), "1 MiB of memory": filepath.Join(t.TempDir(), "missing")} {
		space := newSpoolSpace(dir)
		space.disk.limit, space.memory.limit = 1<<20, 1<<20
		text := strings.Repeat("x", 1<<20)
		first, second := &spool{space: space}, &spool{space: space}
		Check(t, fill(first, text))
		Fails(t, fill(second, text), refusal)
		Check(t, first.Close())
		Check(t, second.Close())
		Equal(t, "the room still taken", space.disk.used+space.memory.used, 0)
	}
}

func TestLargestOutputTakesLittleMemoryAndNoName(t *testing.T) {
	dir := t.TempDir()
	output := &spool{space: newSpoolSpace(dir)}
	defer output.Close()
	piece := bytes.Repeat([]byte("1"), 1<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range maxOutput / len(piece) {
		_, err := output.Write(piece)
		Check(t, err)
	}
	result, err := resultOf(output)
	Check(t, err)
	Check(t, result.WriteJSON(io.Discard))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16<<20 {
		t.Errorf("it allocated %d MiB", allocated>>20)
	}
	if runtime.GOOS != "windows" {
		entries, err := os.ReadDir(dir)
		Check(t, err)
		Equal(t, "the files with a name", len(entries), 0)
	}
	Fails(t, fill(output, "1"), "more than 140 MiB")
}
