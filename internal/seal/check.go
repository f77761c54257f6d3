package seal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

// ErrNoKey means that nothing is sealed, so nothing can be checked.
var ErrNoKey = errors.New("the archive has no seals, for want of a key: set the same WFARCHIVE_SEAL_KEY for the sink, the query nodes and the commands")

// Check says what to compare with the seals.
type Check struct {
	// A zero time leaves that end open. What has no date is always checked.
	From, To time.Time
	// Only, if set, names the tables, and leaves out the chain's own faults unless it names Seals.
	Only []string
	// Gentle leaves most of the machine to other work.
	Gentle bool
	// Resume, if set, is a name under which a check that is cut short can go on.
	Resume string
	// Found, if set, hears each difference.
	Found func(Difference)

	// within, if set, stands in for the dates.
	within               *receipt.Span
	accepting, skipFiles bool
}

func (c Check) span(t *receipt.Table) receipt.Span {
	if c.within != nil {
		return *c.within
	}
	// A name or a clear bears on messages of any date.
	if t.Unit == receipt.Millis {
		return receipt.Everywhere
	}
	return t.Between(c.From, c.To)
}

func midsOf(span receipt.Span) schema.MidRange {
	return schema.MidRange{From: span.First, To: min(span.Last, math.MaxInt64-1) + 1}
}

func (c Check) covers(table string) bool { return c.Only == nil || slices.Contains(c.Only, table) }

// Summary is the outcome of a check.
type Summary struct {
	Rows    int64 `json:"rows"`
	Files   int64 `json:"files"`
	Missing int64 `json:"missing"`
	Altered int64 `json:"altered"`
	Added   int64 `json:"added"`
	// Since is when sealing began. Seal and Hash name the newest seal.
	Since time.Time `json:"sealedSince"`
	Seal  uint64    `json:"seal"`
	Hash  string    `json:"sealHash"`
}

// Differences counts those of all kinds.
func (s Summary) Differences() int64 { return s.Missing + s.Altered + s.Added }

// Check seals what is new, and then compares the archive with its seals. What it finds stays a
// trouble in health until a check finds it no more.
func (s *Sealer) Check(ctx context.Context, asked Check) (Summary, error) {
	if err := s.sealAndNote(ctx); err != nil {
		return Summary{}, err
	}
	return s.compare(ctx, asked)
}

// checking is one run of a Check.
type checking struct {
	*Sealer
	Check
	chain   *chain
	summary Summary
	// open has this run's findings by table.
	open  map[string]Finding
	total int64
	// rested is when the last rest ended.
	rested time.Time
}

func (s *Sealer) compare(ctx context.Context, asked Check) (Summary, error) {
	if s.Archive.Receipts.Key == nil {
		return Summary{}, ErrNoKey
	}
	sealed, err := readChain(ctx, s.Archive)
	if err != nil || sealed.newest == nil {
		return Summary{}, err
	}
	c := &checking{Sealer: s, Check: asked, chain: sealed, open: map[string]Finding{}, rested: time.Now()}
	c.summary = Summary{Since: sealed.newest.Since, Seal: sealed.newest.Number, Hash: sealed.newest.Hash}
	if asked.Gentle {
		ctx = clickhouse.WithSettings(ctx, clickhouse.Settings{"max_threads": 1})
	}
	err = c.run(ctx)
	return c.summary, err
}

func (c *checking) found(d Difference) {
	*map[Kind]*int64{Missing: &c.summary.Missing, Altered: &c.summary.Altered, Added: &c.summary.Added}[d.Kind]++
	c.open[d.Table] = c.open[d.Table].join(findingOf(d))
	if c.Found != nil {
		c.Found(d)
	}
}

// position is where a check can go on. It never passes a difference, so the rest of a check names them all.
type position struct {
	From, To time.Time
	Began    time.Time
	Table    string
	Place    int64
	Rows     int64
}

// A check that began longer ago starts again.
const resumable = 7 * 24 * time.Hour

func (c *checking) run(ctx context.Context) error {
	if c.covers(Seals) {
		if err := c.checkChain(ctx); err != nil {
			return err
		}
	}
	tables := slices.DeleteFunc(slices.Clone(receipt.Tables), func(t *receipt.Table) bool {
		return !c.covers(t.Name) || !slices.Contains(c.chain.newest.Tables, t.Name)
	})
	for _, t := range tables {
		_, leaves := c.chain.chunks(t, c.span(t))
		c.total += leaves
	}
	at, err := c.resume(ctx)
	if err != nil {
		return err
	}
	for _, t := range tables[max(0, slices.IndexFunc(tables, func(t *receipt.Table) bool { return t.Name == at.Table })):] {
		if err := c.checkTable(ctx, t, at); err != nil {
			return err
		}
	}
	checked := map[string]receipt.Span{}
	for _, t := range tables {
		checked[t.Name] = c.span(t)
	}
	if span, covered := checked[fileRecords]; covered && c.readsFiles() {
		checked[Files] = span
	}
	whole := c.Only == nil && c.From.IsZero() && c.To.IsZero()
	if whole {
		checked[Seals] = receipt.Everywhere
	}
	if whole && c.readsFiles() {
		if err := c.checkStrayFiles(ctx); err != nil {
			return fmt.Errorf("list the files in %s: %w", c.Files.Store, err)
		}
	}
	if err := record(ctx, c.Archive, c.open, checked, whole, c.summary.Rows); err != nil || c.Resume == "" {
		return err
	}
	return c.Archive.SetState(ctx, c.Resume, nil)
}

func (c *checking) resume(ctx context.Context) (at position, err error) {
	if c.Resume != "" {
		err = loadState(ctx, c.Archive, c.Resume, &at)
	}
	if !at.From.Equal(c.From) || !at.To.Equal(c.To) || time.Since(at.Began) > resumable {
		return position{From: c.From, To: c.To, Began: time.Now()}, err
	}
	c.summary.Rows = at.Rows
	c.report().Note("check_resumed", "Going on with the check that began at %s.", at.Began.Format(time.DateTime))
	return at, err
}

func (c *checking) checkTable(ctx context.Context, t *receipt.Table, at position) error {
	span := c.span(t)
	if at.Table == t.Name {
		span.First = at.Place
	}
	chunks, _ := c.chain.chunks(t, span)
	for _, chunk := range chunks {
		// Saving is not worth its insert until there is work to lose.
		if c.Resume != "" && c.summary.Differences() == 0 && c.summary.Rows >= windowRows {
			at.Table, at.Place, at.Rows = t.Name, chunk.First, c.summary.Rows
			if err := saveState(ctx, c.Archive, c.Resume, at); err != nil {
				return err
			}
		}
		before := c.summary.Differences()
		if err := c.checkChunk(ctx, t, chunk); err != nil {
			return err
		}
		// Health does not wait for the end of a long check.
		if c.summary.Differences() > before {
			if err := record(ctx, c.Archive, c.open, nil, false, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// A gentle check rests this many times as long as it works.
const restFactor = 3

func (c *checking) rest(ctx context.Context) {
	if c.Gentle {
		stage.Sleep(ctx, min(restFactor*time.Since(c.rested), time.Minute))
		c.rested = time.Now()
	}
}

func (c *checking) readsFiles() bool { return c.Files != nil && c.Files.Store != nil && !c.skipFiles }

func (c *checking) checkChunk(ctx context.Context, t *receipt.Table, chunk receipt.Span) error {
	compared := func(rows int) error {
		c.summary.Rows += int64(rows)
		c.report().Count("check", min(c.summary.Rows, c.total), c.total, "checked %d of about %d rows", c.summary.Rows, max(c.summary.Rows, c.total))
		c.rest(ctx)
		return ctx.Err()
	}
	rows := &comparison{book: c.Archive.Receipts, table: t, chain: c.chain, found: c.found, compared: compared, trustGaps: c.accepting}
	if err := rows.run(ctx, chunk); err != nil || t.Name != fileRecords || !c.readsFiles() {
		return err
	}
	return c.checkFiles(ctx, chunk)
}

// checkChain tells one difference for each number. A seal that is missing where a forged one stands was altered.
func (c *checking) checkChain(ctx context.Context) error {
	byNumber := map[uint64][]Fault{}
	for _, f := range c.chain.faults {
		// A lost head may have come back from a backup.
		back, err := inChain(ctx, c.Archive, f.Number, f.ID)
		if err != nil {
			return fmt.Errorf("read the seals: %w", err)
		}
		if !back && !c.chain.accepted[f.ID] {
			byNumber[f.Number] = append(byNumber[f.Number], f)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		d, kinds := Difference{Table: Seals, Place: int64(number)}, map[Kind]bool{}
		for _, f := range byNumber[number] {
			kinds[f.Kind], d.faults = true, append(d.faults, f.ID)
		}
		d.Kind = kindOf(kinds[Missing], kinds[Added])
		c.found(d)
	}
	return nil
}
