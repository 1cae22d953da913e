package rules

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/process"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

const (
	// programTime and programWidth are what a node host gives its scripts.
	programTime  = 10 * time.Minute
	programWidth = 32
	maxOutput    = 1 << 20
)

// secretVariables are those from which the gateway or its libraries may take a secret.
var secretVariables = pattern.Globs{"NODEGATE_*", "ANTHROPIC_*", "OPENAI_*", "OPENCLAW_*", "TS_*", "TSNET_*", "CREDENTIALS_DIRECTORY"}

// program runs a program on the gateway's machine, without a shell.
type program struct {
	name      string
	args      []string
	timeLimit time.Duration
}

func parseProgram(written object, _ source) (step, error) {
	const wanted = `a list of a program and its arguments, such as ["./page-me.sh", "--loud"]`
	var argv stringList
	if err := written.read(field{"run", &argv, wanted}); err != nil {
		return nil, err
	}
	if len(argv) == 0 || argv[0] == "" {
		return nil, errors.New("run must be " + wanted)
	}
	if strings.ContainsFunc(argv[0], unicode.IsControl) {
		return nil, errors.New(`run has a control character in its program: write each \ as \\ or /`)
	}
	if err := refusePlaceholders("run", argv...); err != nil {
		return nil, fmt.Errorf("%w, and the program gets the values on stdin", err)
	}
	return &program{name: argv[0], args: argv[1:], timeLimit: programTime}, nil
}

// String has only the first word, since a whole command line may have been given as the name.
func (s *program) String() string {
	if first, _, more := strings.Cut(s.name, " "); more {
		return "run " + first + " …"
	}
	return "run " + s.name
}

func (s *program) width() int { return programWidth }

func (s *program) warnings(r *runner, _ *survey) []string {
	if _, err := s.locate(r.engine.options.Home); err != nil {
		return []string{err.Error()}
	}
	return nil
}

// locate looks for a bare name on the PATH, and for a relative path in the state folder.
func (s *program) locate(home config.Home) (string, error) {
	path := config.Path(s.name)
	if strings.ContainsAny(s.name, "/"+string(os.PathSeparator)) {
		var err error
		if path, err = path.Resolve(string(home)); err != nil {
			return "", err
		}
	}
	found, err := exec.LookPath(string(path))
	switch {
	case err == nil:
		return found, nil
	case errors.Is(err, fs.ErrPermission):
		return "", errors.New("the gateway may not execute the program: see chmod +x")
	case strings.Contains(s.name, " "):
		return "", errors.New("the program was not found: no shell splits it, so give each argument as a string of its own")
	default:
		return "", fmt.Errorf("the program was not found: a bare name is looked for on the PATH, and ./NAME in %s", home)
	}
}

func (s *program) run(ctx context.Context, f *firing) (result, error) {
	home := f.engine.options.Home
	path, err := s.locate(home)
	if err != nil {
		return result{}, err
	}
	input, err := f.input(ctx)
	if err != nil {
		return result{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeLimit, fmt.Errorf("the program was stopped after %v", s.timeLimit))
	defer cancel()
	var output boundedOutput
	var complaints process.Tail
	cmd := process.Command(ctx, path, s.args...)
	cmd.Dir, cmd.Env = string(home), environment(home)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), &output, &complaints
	err = process.Run(cmd)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist): // The program itself has just been found.
		return result{}, errors.New("the interpreter in the program's first line does not exist, or that line ends in CRLF")
	case err != nil:
		said := strings.TrimPrefix(complaints.Explain(err).Error(), err.Error())
		return result{}, detailed{err.Error(), strings.TrimPrefix(said, ": ")}
	case output.overflowed:
		return result{unusable: fmt.Errorf("the previous step printed more than %d MiB, which is too much for a result", maxOutput>>20)}, nil
	}
	return result{content: spool.Of(output.text)}, nil
}

// environment is the gateway's without its secrets. With NODEGATE_HOME, a nodegate
// command in a script finds this gateway.
func environment(home config.Home) []string {
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return secretVariables.Matches(strings.ToUpper(name))
	})
	return append(variables, "NODEGATE_HOME="+string(home), "PWD="+string(home))
}

// boundedOutput keeps up to maxOutput bytes, and lets a program print more unharmed.
type boundedOutput struct {
	text       []byte
	overflowed bool
}

func (o *boundedOutput) Write(p []byte) (int, error) {
	o.overflowed = o.overflowed || len(o.text)+len(p) > maxOutput
	if !o.overflowed {
		o.text = append(o.text, p...)
	}
	return len(p), nil
}
