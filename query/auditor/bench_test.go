package auditor_test

import (
	"flag"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/auditlog"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/query/auditor"
	"wfarchive/schema"
)

var (
	benchMessages = flag.Int("messages", 1_000_000, "size of the benchmark's archive")
	benchTexts    = flag.String("texts", "", "`file` of the benchmark's texts, one a line")
)

const (
	benchBatch = 20_000
	// Ten messages hold these words, spread over the whole archive.
	planted, plantedIn = " 鼗 我们 海豚 zebrafish 48392017", 10
)

// load writes the reference workload's bodies as the sink does, and lets the merges end.
func load(b *testing.B, r *auditor.Reader) {
	workload := sim.Workload{Seed: 1, Rows: int64(*benchMessages) * 20}
	if *benchTexts != "" {
		var err error
		workload.Texts, err = sim.ReadTexts(*benchTexts)
		require.NoError(b, err)
	}
	batch, count := new(schema.Batch), 0
	for row := range sim.Generate(sim.Options{}, workload, began, began.AddDate(2, 0, 0)) {
		source, isBody := row.(*store.Body)
		if !isBody {
			continue
		}
		body := &schema.Body{Mid: source.Mid, Version: 1, ConvType: source.Type, ConvTarget: source.Target, Sender: source.From, Data: source.Data}
		if source.SearchableKey != nil {
			body.SearchableKey = *source.SearchableKey
		}
		if count++; count%(*benchMessages/plantedIn) == 0 {
			body.SearchableKey += planted
		}
		body.Normalize()
		if batch.Bodies = append(batch.Bodies, body); len(batch.Bodies) == benchBatch || count == *benchMessages {
			require.NoError(b, r.Archive.Write(b.Context(), batch))
			batch = new(schema.Batch)
		}
		if count == *benchMessages {
			break
		}
	}
	for merges := uint64(1); merges > 0; {
		time.Sleep(2 * time.Second)
		require.NoError(b, r.Archive.QueryRow(b.Context(), "SELECT count() FROM system.merges WHERE database = currentDatabase()").Scan(&merges))
	}
}

// BenchmarkRareWord compares a whole search, with its entry in the audit log,
// with a bare count that scans the folded text. Pass -messages 10000000 for ten million.
func BenchmarkRareWord(b *testing.B) {
	r := newReader(b)
	load(b, r)
	// The scan must do its own work each time, as a search does.
	uncached := clickhouse.Context(b.Context(), clickhouse.WithSettings(clickhouse.Settings{"use_query_condition_cache": 0}))
	var rows atomic.Uint64
	ctx := counting(uncached, &rows)
	run := func(name string, find func(b *testing.B) int) {
		b.Run(name, func(b *testing.B) {
			rows.Store(0)
			for b.Loop() {
				require.GreaterOrEqual(b, find(b), plantedIn)
			}
			b.ReportMetric(float64(rows.Load())/float64(b.N), "rows-read/op")
		})
	}
	run("scan", func(b *testing.B) int {
		var hits uint64
		require.NoError(b, r.Archive.QueryRow(ctx, "SELECT count() FROM bodies WHERE position(folded_key, '海豚') > 0").Scan(&hits))
		return int(hits)
	})
	run("count of a common word", func(b *testing.B) int {
		counts, err := r.Count(ctx, auditor.Counting{Query: auditor.Query{Terms: "的"}})
		require.NoError(b, err)
		b.ReportMetric(float64(counts.Total), "hits")
		return counts.Total
	})
	for _, words := range []string{"鼗", "海豚", "zebrafish", "48392017", "海豚 zebrafish", "我们 海豚 -草稿", "海豚 OR zebrafish"} {
		run(words, func(b *testing.B) int {
			search := auditor.Search{Query: auditor.Query{Terms: words}}
			require.NoError(b, auditlog.Record(b.Context(), r.Archive, auditlog.Entry{Actor: "bench", Action: "search", Detail: search}))
			page, err := r.Search(ctx, search)
			require.NoError(b, err)
			return len(page.Messages)
		})
	}
}
