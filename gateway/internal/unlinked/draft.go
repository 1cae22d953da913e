package unlinked

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"syscall"
)

var hiddenName = regexp.MustCompile(`^\.nodegate-[A-Z2-7]{26,}\.part$`)

func newHiddenName() string { return ".nodegate-" + rand.Text() + ".part" }

// Draft is a file that nobody sees until it is published. Where a file cannot be
// without a name it has a hidden one, and a lock that tells it from those that
// killed processes have left. Whoever makes such a name removes those first.
type Draft struct {
	*os.File
	folder *os.Root
	hidden string // its present name, if it has one
}

// NewDraft returns an empty Draft in a folder, which must stay open as long.
func NewDraft(folder *os.Root) (*Draft, error) {
	file, err := createLinkable(folder)
	if err != nil {
		return newHiddenDraft(folder)
	}
	_ = tryLock(file) // Nobody else can have it.
	return &Draft{File: file, folder: folder}, nil
}

func newHiddenDraft(folder *os.Root) (*Draft, error) {
	removeAbandoned(folder)
	for {
		name := newHiddenName()
		file, err := folder.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return nil, err
		}
		// Until it is locked, another process may take it for abandoned.
		if !errors.Is(tryLock(file), errLocked) {
			if _, err := folder.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
				return &Draft{File: file, folder: folder, hidden: name}, nil
			}
		}
		_ = file.Close() // It is empty.
	}
}

// removeAbandoned does what it can: a leftover that stays hinders no new Draft.
func removeAbandoned(folder *os.Root) {
	listing, err := folder.Open(".")
	if err != nil {
		return
	}
	defer listing.Close()
	for err == nil {
		var names []string
		names, err = listing.Readdirnames(1024)
		for _, name := range names {
			if hiddenName.MatchString(name) {
				removeUnlessLocked(folder, name)
			}
		}
	}
}

func removeUnlessLocked(folder *os.Root, name string) {
	file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if tryLock(file) == nil {
		_ = folder.Remove(name)
	}
}

// Publish puts the content on the disk, gives it a name in one step, and closes
// it. It replaces whatever had that name, and follows no link.
func (d *Draft) Publish(name string) error {
	if err := d.Sync(); err != nil {
		return err
	}
	if err := d.takeName(name); err != nil {
		return err
	}
	d.hidden = ""
	if err := d.Close(); err != nil {
		return err
	}
	// Not every system can sync a folder, and the file is whole either way.
	if listing, err := d.folder.Open("."); err == nil {
		_ = listing.Sync()
		_ = listing.Close()
	}
	return nil
}

func (d *Draft) takeName(name string) error {
	if d.hidden == "" {
		if err := link(d.File, d.folder, name); !errors.Is(err, fs.ErrExist) {
			return err
		}
		// Only a rename replaces a file, so the Draft has a hidden name for an instant.
		removeAbandoned(d.folder)
		hidden := newHiddenName()
		if err := link(d.File, d.folder, hidden); err != nil {
			return err
		}
		d.hidden = hidden
	}
	return d.folder.Rename(d.hidden, name)
}

// Discard frees a Draft's room. After Publish has succeeded it does nothing.
func (d *Draft) Discard() {
	_ = d.Close() // Nothing of it is needed.
	if d.hidden != "" {
		_ = d.folder.Remove(d.hidden) // Or else the next Draft does.
	}
}
