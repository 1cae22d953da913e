package readings

import "sync"

// changes counts what happens to the latest readings, so that a watcher need read only
// those of the owners that are new to it.
type changes struct {
	mu      sync.Mutex
	count   uint64
	byOwner map[string]uint64 // the count after each one's last change
	ofAll   uint64            // the count after the last change that may concern anyone
}

func (c *changes) noteOwners(senders map[string]*sender) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count++
	if c.byOwner == nil {
		c.byOwner = map[string]uint64{}
	}
	for owner := range senders {
		c.byOwner[owner] = c.count
	}
}

func (c *changes) noteAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count++
	c.ofAll, c.byOwner = c.count, nil
}

// Changed says whose stored readings may have changed since an earlier call returned
// mark: those of some owners, or of all. With a mark of 0 it is all.
func (k *Keeper) Changed(mark uint64) (owners []string, all bool, nextMark uint64) {
	c := &k.changes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count == mark || c.ofAll > mark {
		return nil, c.ofAll > mark, c.count
	}
	for owner, count := range c.byOwner {
		if count > mark {
			owners = append(owners, owner)
		}
	}
	return owners, false, c.count
}

// EachStoredLatest is EachLatest for some owners. It leaves out the readings of the last
// second that are not stored yet, so that watching causes no write.
func (k *Keeper) EachStoredLatest(owners []string, each func(owner string, latest Row) error) error {
	return k.store.ViewReadings(func(view View) error {
		for _, owner := range owners {
			if err := k.eachLatest(view, owner, each); err != nil {
				return err
			}
		}
		return nil
	})
}
