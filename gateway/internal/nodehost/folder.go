package nodehost

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands/declared"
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

func readFolder(dir string, checkSchema func([]byte) error) folder {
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
		if errors.Is(err, fs.ErrNotExist) && (name == declared.FileGet || name == declared.FilePut) {
			// The gateway would hold the script to the params of the command that it replaces.
			info, err = declared.Info{Params: jsontext.Value(`{"type":"object"}`)}, nil
		}
		if checkSchema != nil && info.Params != nil {
			// A mistake deserves only a warning, since a model may understand the schema all the same.
			if mistake := checkSchema(info.Params); mistake != nil {
				f.problems = append(f.problems, fmt.Sprintf("%s.json is used, but the gateway cannot check params by its JSON Schema: %v", path, mistake))
			}
		}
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
