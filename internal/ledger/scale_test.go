package ledger_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/ledger"
	"wfarchive/schema"
)

// BenchmarkManyDecisions gives the CPU time of each workload, here and in ClickHouse's
// logged queries, as a multiple of that with an empty ledger. Run it with -benchtime 3x.
// The archive has a million messages in groups of five, among 20,000 people.
func BenchmarkManyDecisions(b *testing.B) {
	const size = 10_000
	holds, service := crowd(schema.Decision_HOLD, size, 2*time.Hour), populous(b)
	none := map[string]time.Duration{}
	for _, crowded := range []struct {
		name      string
		decisions []*schema.Decision
	}{
		{"none", nil},
		{"holds", holds},
		{"lifted", slices.Concat(holds, crowd(schema.Decision_LIFT, size, time.Hour))},
		{"erasures", crowd(schema.Decision_ERASE, size, time.Hour)},
		{"periods", crowd(schema.Decision_RETAIN, size, time.Hour)},
	} {
		b.Run(crowded.name, func(b *testing.B) {
			require.NoError(b, service.Archive.Exec(b.Context(), "TRUNCATE TABLE ledger"))
			require.NoError(b, service.Archive.Record(b.Context(), crowded.decisions...))
			_, err := service.Archive.Policy(b.Context())
			require.NoError(b, err)
			least := map[string]time.Duration{}
			for b.Loop() {
				before := cpuTime(b, service)
				for name, work := range workloads {
					require.NoError(b, work(b.Context(), service))
					after := cpuTime(b, service)
					least[name] = min(after-before, cmp.Or(least[name], math.MaxInt64))
					before = after
				}
			}
			for name, took := range least {
				none[name] = cmp.Or(none[name], took)
				b.ReportMetric(float64(took)/float64(none[name]), name+"-ratio")
				b.ReportMetric(took.Seconds()*1000, name+"-ms")
			}
		})
	}
}

func cpuTime(b *testing.B, service ledger.Service) time.Duration {
	var micros uint64
	require.NoError(b, service.Archive.Exec(b.Context(), "SYSTEM FLUSH LOGS query_log"))
	require.NoError(b, service.Archive.QueryRow(b.Context(), `SELECT sum(ProfileEvents['UserTimeMicroseconds'] + ProfileEvents['SystemTimeMicroseconds'])
		FROM system.query_log WHERE current_database = currentDatabase() AND query NOT LIKE '%query_log%'`).Scan(&micros))
	var own syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	return time.Duration(micros)*time.Microsecond + time.Duration(own.Utime.Nano()+own.Stime.Nano())
}

var workloads = map[string]func(context.Context, ledger.Service) error{
	"preview": func(ctx context.Context, service ledger.Service) error {
		_, err := service.Erase(ctx, ledger.Request{User: "id:person15000"})
		return err
	},
	"ledger": func(ctx context.Context, service ledger.Service) error {
		_, err := service.Archive.Rules(ctx)
		return err
	},
	"write": func(ctx context.Context, service ledger.Service) error {
		batch := new(schema.Batch)
		for n := range 1000 {
			batch.Append(chat("ann", fmt.Sprint("person", n), 0, "hello"))
		}
		return service.Archive.Write(ctx, batch)
	},
	// The hold is lifted again, so that the ledger without holds stays so, and the changed ledger is read.
	"hold": func(ctx context.Context, service ledger.Service) error {
		hold, err := service.AddHold(ctx, ledger.Request{User: "id:person19000"})
		if err != nil {
			return err
		}
		if err := service.Decide(ctx, &schema.Decision{Kind: schema.Decision_LIFT, At: hold.Decision.At.UnixMilli() + 1, Lifts: hold.Decision.ID}); err != nil {
			return err
		}
		_, err = service.Archive.Policy(ctx)
		return err
	},
}

func populous(b *testing.B) ledger.Service {
	service := newService(b, testenv.ClickHouse(b)+"?log_queries=1")
	messages := fmt.Sprintf(`(SELECT %d + number * 1000000000 AS mid, number %% 4000 AS team, concat('group', toString(team)) AS target,
		xxHash64(concat('1:0:', target)) AS conv, arrayMap(n -> concat('person', toString(team + 4000 * n)), range(5)) AS members FROM numbers(1000000))`,
		schema.FirstMid(time.Now().Add(-30*day)))
	for _, insert := range []string{
		"bodies (conv, mid, conv_type, conv_target, sender) SELECT conv, mid, 1, target, members[1 + cityHash64(mid) % 5] FROM " + messages,
		"timelines (user_id, conv_type, conv_target, mid, conv) SELECT arrayJoin(members), 1, target, mid, conv FROM " + messages,
	} {
		require.NoError(b, service.Archive.Exec(b.Context(), "INSERT INTO "+insert))
	}
	return service
}
