package nodehost

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

const (
	// scriptTime is as long as a gateway waits for a result that is overdue.
	scriptTime = 10 * time.Minute
	// maxOutput still fits a line once it is base64.
	maxOutput = 140 << 20
)

// maxInfo is what descriptions may take of a hello's 32 KiB.
const maxInfo = 20 << 10

// folder is what the commands folder holds.
type folder struct {
	scripts []string
	info    map[string]jsontext.Value // from each script's NAME.json
	// problems are about files that were probably meant to count.
	problems []string
}

func readFolder(dir string) folder {
	f, infoSize := folder{info: map[string]jsontext.Value{}}, 0
	entries, _ := os.ReadDir(dir) // No folder, no commands.
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		leftover := strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".json")
		if stat, err := os.Stat(path); leftover || err == nil && stat.IsDir() {
			continue
		}
		if _, err := exec.LookPath(path); err != nil {
			f.problems = append(f.problems, fmt.Sprintf("%q is not offered, because it is not executable (chmod +x)", name))
			continue
		}
		f.scripts = append(f.scripts, name)
		var info commands.Info
		err := config.ReadJSON5Into(path+".json", &info, json.RejectUnknownMembers(true))
		text := frames.PayloadOf(peerjson.MustMarshal(info))
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			f.problems = append(f.problems, err.Error())
		case infoSize+text.Size() > maxInfo:
			f.problems = append(f.problems, fmt.Sprintf("%s.json is left out: descriptions may take 20 KiB together", path))
		default:
			f.info[name], infoSize = text.Take(), infoSize+text.Size()
		}
	}
	return f
}

// runScript gives a script the params on stdin, and returns its stdout.
func runScript(ctx context.Context, path string, params []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, scriptTime, fmt.Errorf("it ran for more than %v", scriptTime))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	if len(params) == 0 {
		params = []byte("{}")
	}
	output := cappedBuffer{outputCap: &outputCap{room: maxOutput, onExceed: func() { stop(errors.New("it printed more than 140 MiB")) }}}
	var complaints process.Tail
	cmd := process.Command(ctx, path)
	cmd.Env = childEnvironment()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(params, '\n')), &output, &complaints
	if err := cmp.Or(process.Run(cmd), context.Cause(ctx)); err != nil {
		return nil, complaints.Explain(fmt.Errorf("%s: %w", filepath.Base(path), cmp.Or(context.Cause(ctx), err)))
	}
	return output.kept.Bytes(), nil
}

// childEnvironment keeps the node's token from the programs that it runs.
func childEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, TokenVariable+"=") })
}

// resultOf returns a script's output as JSON: as it is if it is JSON, a photo or
// video as phones give one, and anything else as {"text"} or {"base64"}.
func resultOf(output []byte) ([]byte, error) {
	switch text := bytes.TrimSpace(bytes.TrimPrefix(output, []byte("\uFEFF"))); {
	case len(text) == 0:
		return nil, nil
	case !utf8.Valid(output):
		result := map[string]any{"base64": output}
		if media, ok := media.Sniff(output); ok {
			result["format"] = media.Extension
		}
		if size, _, err := image.DecodeConfig(bytes.NewReader(output)); err == nil {
			result["width"], result["height"] = size.Width, size.Height
		}
		return json.Marshal(result)
	case peerjson.Validate(text) == nil:
		return text, nil
	default:
		return json.Marshal(map[string]string{"text": string(output)})
	}
}
