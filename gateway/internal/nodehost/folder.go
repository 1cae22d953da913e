package nodehost

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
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
		if script, ok := strings.CutSuffix(path, ".json"); ok && !strings.HasPrefix(name, ".") {
			if _, err := os.Stat(script); errors.Is(err, fs.ErrNotExist) {
				f.problems = append(f.problems, fmt.Sprintf("%q describes nothing, because no script is called %q", name, filepath.Base(script)))
			}
		}
		leftover := strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".json")
		if stat, err := os.Stat(path); leftover || err == nil && stat.IsDir() {
			continue
		}
		if _, err := exec.LookPath(path); err != nil {
			f.problems = append(f.problems, fmt.Sprintf("%q is not offered, because it is not executable (chmod +x)", name))
			continue
		}
		f.scripts = append(f.scripts, name)
		info, err := readInfo(path + ".json")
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

// readInfo reads a script's NAME.json.
func readInfo(path string) (commands.Info, error) {
	text, err := config.ReadAsJSON(path)
	if err != nil {
		return commands.Info{}, err
	}
	var info commands.Info
	if err := peerjson.Unmarshal(text, &info, json.RejectUnknownMembers(true)); err != nil {
		return commands.Info{}, fmt.Errorf("%s: %w", path, err)
	}
	if info.Params.Kind() == 'n' {
		info.Params = nil
	}
	if info.Params != nil && info.Params.Kind() != '{' {
		return commands.Info{}, fmt.Errorf(`%s: params must be a JSON Schema, as in {type: "object", properties: {}}`, path)
	}
	return info, nil
}
