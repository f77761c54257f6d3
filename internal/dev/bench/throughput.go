package bench

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/dev/bench/peer"
	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/sim"
)

const (
	referenceBacklog = "Binlog backlog to queryable"
	firstCopy        = "First copy of existing history"
	rowsASecond      = "rows/s"

	// memoryLimit is in MB. Memory is flat if ten times the backlog takes at most flatMemory times as much.
	memoryLimit = 256
	flatMemory  = 1.25
	bulkRows    = 5_000_000
	bulkSpan    = 90 * day
)

// rival is something that a drain is timed beside.
type rival struct {
	name    string
	atLeast float64
	// rate times it once, in source rows a second.
	rate func() (float64, error)
}

// race times a source's backlog or first copy, and then the rival on the same source.
func (l *lab) race(ctx context.Context, name string, from source, against rival) ([]result.Figure, error) {
	drains, err := l.drainRepeatedly(ctx, name, drainPlan{from: from, place: from.Start, copyTables: name == firstCopy, verify: true})
	figure := result.Figure{Name: name, Unit: rowsASecond, Ours: each(drains, drain.rate), Against: against.name, AtLeast: against.atLeast}
	if err == nil && against.rate != nil {
		figure.Theirs, err = l.repeat(against.name+", rows/s", func(int) (float64, error) { return against.rate() })
	}
	return []result.Figure{figure}, err
}

// withCPU adds what each process spent on a race's drains.
func (l *lab) withCPU(figures []result.Figure, err error) ([]result.Figure, error) {
	name := figures[0].Name
	for i, process := range drainProcesses {
		figures = append(figures, result.Figure{
			Name: fmt.Sprintf("%s: CPU of %s", name, process), Unit: "s per million rows",
			Ours: each(l.drains[name], func(d drain) float64 { return d.cpu[i] * 1e6 / float64(d.rows) }),
		})
	}
	return figures, err
}

func rawRead(ctx context.Context, from source, atLeast float64) rival {
	return rival{"the raw read", atLeast, func() (float64, error) { return peer.RawRead(ctx, from.Server, from.Binlog, from.Start.Rows) }}
}

func (l *lab) measureBacklog(ctx context.Context) ([]result.Figure, error) {
	from, err := l.referenceBacklog(ctx)
	if err != nil {
		return nil, err
	}
	return l.withCPU(l.race(ctx, referenceBacklog, from, rawRead(ctx, from, 0.3)))
}

func (l *lab) measureShapes(ctx context.Context) (figures []result.Figure, err error) {
	for _, shape := range []struct {
		key, name string
		shape     sim.Shape
	}{{"private", "private chats only", sim.PrivateOnly}, {"groups", "groups of 1,000", sim.GroupsOf1000}} {
		release := l.scope()
		from, err := l.backlog(ctx, keptMySQL, shape.key, shape.shape, 500_000)
		if err != nil {
			return nil, err
		}
		raced, err := l.race(ctx, referenceBacklog+", "+shape.name, from, rawRead(ctx, from, 0))
		if err != nil {
			return nil, err
		}
		figures = append(figures, raced...)
		release()
	}
	return figures, nil
}

func (l *lab) measureMongo(ctx context.Context) ([]result.Figure, error) {
	from, err := l.backlog(ctx, keptMongo, "mongo", sim.Reference, 400_000)
	if err != nil {
		return nil, err
	}
	return l.withCPU(l.race(ctx, "MongoDB backlog to queryable", from, rival{"the bare change stream", 0.6, func() (float64, error) {
		return peer.BareChangeStream(ctx, from.Server, from.Written, from.Start.Rows)
	}}))
}

func (l *lab) measureCopy(ctx context.Context) ([]result.Figure, error) {
	from, err := l.copyHistory(ctx)
	if err != nil {
		return nil, err
	}
	return l.withCPU(l.race(ctx, firstCopy, from, rival{}))
}

// measureMemory reads bulk-loaded rows from the log, where they arrive faster
// than single-row transactions do, and so fill every queue.
func (l *lab) measureMemory(ctx context.Context) ([]result.Figure, error) {
	from, err := l.history(ctx, bulkRows, bulkSpan)
	if err != nil {
		return nil, err
	}
	short, err := l.drainRepeatedly(ctx, "short backlog", drainPlan{from: from, place: from.LastTenth})
	if err != nil {
		return nil, err
	}
	long, err := l.drainRepeatedly(ctx, "long backlog", drainPlan{from: from, place: from.Start})
	figures := func(stage string, peak func(drain) float64) []result.Figure {
		name := "Peak memory of " + stage + " at 10× the backlog"
		return []result.Figure{
			{Name: name, Unit: "MB", Ours: each(long, peak), AtMost: memoryLimit},
			{Name: name, Unit: "MB", Ours: each(long, peak), Against: "1× the backlog", Theirs: each(short, peak), AtMost: flatMemory},
		}
	}
	return slices.Concat(
		figures("ingest", func(d drain) float64 { return d.peak.ingest }),
		figures("the sink", func(d drain) float64 { return d.peak.sink }),
		// This one lasts long enough for ClickHouse's merges to take their share.
		[]result.Figure{{Name: "Bulk-loaded backlog of 5 million rows to queryable", Unit: rowsASecond, Ours: each(long, drain.rate)}}), err
}
