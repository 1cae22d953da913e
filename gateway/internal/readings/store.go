package readings

// Store is where readings are kept. Times are milliseconds since 1970.
type Store interface {
	// ChangeReadings runs change in one transaction, which is on the disk when it returns.
	ChangeReadings(change func(Tx) error) error
	// ViewReadings shows one moment's readings, and does not wait for a change.
	ViewReadings(view func(View) error) error
}

// View reads readings.
type View interface {
	// Series returns a series, whose ID is 0 if it is not stored.
	Series(owner, name string) (Series, error)
	// EachName calls each with the owner and the name of every series.
	EachName(each func(owner, name string)) error
	// EachSeries calls each for the series of an owner, or for all with "". They have no Tail.
	EachSeries(owner string, each func(Series) error) error
	// EachBlock calls each for the blocks of a series that reach into a span, in the
	// order of their First. It must not retain a block's bytes.
	EachBlock(series int64, span Span, each func(Block) error) error
	// Owner returns an owner, which has only its Serial if it is not stored.
	Owner(serial string) (Owner, error)
	// Owners returns all owners that have a series, in the order in which they came.
	Owners() ([]Owner, error)
	// Largest returns the two owners whose readings cost most, and the cost of all.
	Largest() (owners []Owner, total int64, err error)
}

// Tx changes readings. It keeps each Owner's Cost, which counts [Series.Cost] and [Block.Cost].
type Tx interface {
	View
	PutOwner(Owner) error
	// PutSeries stores a series whose owner is stored, and returns its ID.
	PutSeries(Series) (int64, error)
	// DeleteSeries deletes a series and its blocks.
	DeleteSeries(id int64) error
	AddBlock(Series, Block) error
	DeleteBlock(id int64) error
	// DropOldest deletes up to limit blocks of an owner that end before a time, oldest
	// first, and returns how many there were.
	DropOldest(owner string, before int64, limit int) (int, error)
}

// Span is the time from Since up to, but not including, Until.
type Span struct{ Since, Until int64 }

func (s Span) holds(at int64) bool { return s.Since <= at && at < s.Until }

// Owner is a pairing that has reported.
type Owner struct {
	Serial string
	// NodeID is the id under which it last reported.
	NodeID string
	Cursor Cursor
	// Cost is the bytes of the database that its readings take. PutOwner ignores it.
	Cost int64
}

// Series is the readings of one node under one name.
type Series struct {
	ID     int64
	Owner  string
	Name   string
	Latest Point
	// Tail is the readings that are in no block yet, encoded as a block's Data.
	Tail []byte
}

// Cost returns the bytes of the database that the series takes, without its blocks.
func (s Series) Cost() int64 { return rowCost(2*len(s.Name) + len(s.Latest.Value) + len(s.Tail) + 128) }

// Block is readings of one series, within MaxBlockSpan of each other.
type Block struct {
	ID          int64
	First, Last int64
	// Summary is empty if the values have too many different numbers.
	Summary []byte
	Data    []byte
}

// Cost returns the bytes of the database that the block takes.
func (b Block) Cost() int64 { return rowCost(len(b.Summary) + len(b.Data) + 64) }

// rowCost errs on the high side, so that the limit holds for the file. A row that is not
// small may have a page to itself, and pages of small ones are seldom full.
func rowCost(size int) int64 {
	const page, indexes = 4096, 160
	if size < page/3 {
		return int64(2*size + indexes)
	}
	return int64((size+page-1)/page*page + indexes)
}
