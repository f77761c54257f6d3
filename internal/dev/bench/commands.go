package bench

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
	"wfarchive/schema"
)

// commandLine is one line of the wide run.
type commandLine struct {
	name string
	args []string
}

// commandsBeforePurge run while the source still holds its rows, and the pipeline is idle.
func commandsBeforePurge(from source) []commandLine {
	return []commandLine{
		{"doctor", []string{"doctor"}},
		{"verify", []string{"verify"}},
		{"replay of the backfill", []string{"replay", "--from", "beginning"}},
		{"release of half the source", []string{"release", "--before", from.Oldest.Add(bulkSpan / 2).Format(time.RFC3339)}},
	}
}

func commandsAfterPurge(purged time.Time) []commandLine {
	return []commandLine{
		{"unhide of the purge", []string{"unhide", "--from", purged.Add(-time.Second).Format(time.RFC3339)}},
	}
}

// commandsOnTheArchive run last, because an erasure changes the counts.
func commandsOnTheArchive(scratch string, oldest time.Time) []commandLine {
	const person = 100
	return []commandLine{
		{"status", []string{"status"}},
		{"auditor search, common word", []string{"search", commonWord}},
		{"auditor search, no match", []string{"search", absentWord}},
		{"auditor search of one person", []string{"search", "--user", sim.UserID(person)}},
		{"export of a user with 5,000 conversations", []string{"export", "--user", sociableUser, "--out", filepath.Join(scratch, "user")}},
		{"export of the big group", []string{"export", "--group", bigGroup, "--out", filepath.Join(scratch, "group")}},
		{"export of the big group as CSV", []string{"export", "--group", bigGroup, "--format", "csv", "--out", filepath.Join(scratch, "csv")}},
		{"export of the big group as HTML", []string{"export", "--group", bigGroup, "--format", "html", "--out", filepath.Join(scratch, "html")}},
		{"backup", []string{"backup", filepath.Join(scratch, "backup")}},
		{"hold on one person", []string{"hold", "add", "--user", groupReader}},
		{"preview of an erasure", []string{"erase", "--user", sim.UserID(person)}},
		{"erase of one person", []string{"erase", "--user", sim.UserID(person), "--yes"}},
		{"retention that removes the oldest month", []string{"retention", "set", fmt.Sprint(int(time.Since(oldest)/day)-30, "d"), "--yes"}},
	}
}

// measureCommands runs each command once, with a bulk-loaded source in front of each archive.
func (l *lab) measureCommands(ctx context.Context) (figures []result.Figure, err error) {
	var sizes [len(wideSizes)][]result.Figure
	for size, divisor := range wideSizes {
		if sizes[size], err = l.timeCommands(ctx, divisor); err != nil {
			return nil, err
		}
	}
	return largeAgainstSmall(sizes), nil
}

func (l *lab) timeCommands(ctx context.Context, divisor int) (figures []result.Figure, err error) {
	defer l.scope()()
	note := func(figure result.Figure, value float64) {
		l.say("%s: %.1f %s", figure.Name, value, figure.Unit)
		figure.Ours = result.Series{value}
		figures = append(figures, figure)
	}
	a, err := l.wideArchive(ctx, divisor)
	if err != nil {
		return nil, err
	}
	from, err := l.history(ctx, bulkRows/divisor, bulkSpan)
	if err != nil {
		return nil, err
	}
	install := l.newInstall(ctx, a.URL()).With("SOURCE_URL", from.URL())
	run := func(lines []commandLine) error {
		for _, line := range lines {
			began := time.Now()
			if err := command(ctx, install, line.args...); err != nil {
				return err
			}
			note(result.Figure{Name: "Command: " + line.name, Unit: "s"}, time.Since(began).Seconds())
		}
		return nil
	}

	backfill, p, err := l.timeDrain(ctx, install, from, a.Server)
	if err != nil {
		return nil, err
	}
	note(result.Figure{Name: "Source rows", Unit: "rows"}, float64(from.Start.Rows))
	note(result.Figure{Name: "Backfill", Unit: "s"}, backfill.took.Seconds())
	if err := run(commandsBeforePurge(from)); err != nil {
		return nil, err
	}
	for _, feature := range []struct {
		name string
		time func(context.Context, pipeline, source) (time.Duration, error)
	}{
		{"Backfill into an empty archive through relay files", l.timeRelay},
		{"Download of the big group as a zip", l.timeDownload},
		{"Watch words, first pass over the archive", l.timeWatchWords},
	} {
		release := l.scope()
		took, err := feature.time(ctx, p, from)
		if release(); err != nil {
			return nil, err
		}
		note(result.Figure{Name: feature.name, Unit: "s"}, took.Seconds())
	}
	purged := time.Now()
	took, peak, err := l.timePurge(ctx, p, from)
	if err != nil {
		return nil, err
	}
	note(result.Figure{Name: "Purge in one transaction, from commit to archived", Unit: "s"}, took.Seconds())
	note(result.Figure{Name: "Peak memory of ingest during the purge", Unit: "MB", AtMost: memoryLimit}, peak.ingest)
	note(result.Figure{Name: "Peak memory of the sink during the purge", Unit: "MB", AtMost: memoryLimit}, peak.sink)
	if err := run(commandsAfterPurge(purged)); err != nil {
		return nil, err
	}
	if err := from.Start.Tally.check(ctx, p.stored, schema.FirstMid(from.Oldest)); err != nil {
		return nil, err
	}
	var oldest int64
	if err := p.stored.QueryRow(ctx, "SELECT min(mid) FROM bodies").Scan(&oldest); err != nil {
		return nil, err
	}
	err = run(commandsOnTheArchive(a.Dir(), schema.MidTime(oldest)))
	return figures, err
}

// timePurge deletes every row of the source, under stages that have just
// started. The peaks include the sink's work of recognising the purge.
func (l *lab) timePurge(ctx context.Context, p pipeline, from source) (took time.Duration, peak memory, err error) {
	query, err := l.start(ctx, p.Install, "query")
	if err != nil {
		return 0, peak, err
	}
	newest := func() (page, error) { return l.fetch(ctx, query.URL(), sim.UserID(0), rig.Request{Limit: pageSize}) }
	before, err := newest()
	if err := errors.Join(err, p.ingest.Restart(ctx), p.sink.Restart(ctx), awaitActive(ctx, p.ingest), awaitActive(ctx, p.sink)); err != nil {
		return 0, peak, err
	}
	if len(before.mids) == 0 || before.mids[0] < schema.FirstMid(from.Oldest) {
		return 0, peak, errors.New("the page to watch holds no message of the source")
	}
	db, err := stack.OpenMySQL(from.URL())
	if err != nil {
		return 0, peak, err
	}
	defer db.Close()
	script := []string{"BEGIN"}
	for _, table := range store.Tables(store.Bodies, store.UserRows) {
		script = append(script, "DELETE FROM "+table.String())
	}
	l.say("purging the source")
	if _, err := db.ExecContext(ctx, strings.Join(append(script, "COMMIT"), ";")); err != nil {
		return 0, peak, err
	}
	committed := time.Now()
	archived, err := p.catchUp(ctx)
	if err != nil {
		return 0, peak, err
	}
	err = until(ctx, "the purged messages to show as before", 250*time.Millisecond, 3*time.Minute, func() (bool, error) {
		after, err := newest()
		return slices.Equal(after.mids, before.mids), err
	})
	if err == nil {
		peak, err = p.peakMemory()
	}
	return archived.Sub(committed), peak, err
}
