package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/stream/kafka"
	"wfarchive/internal/web"
	"wfarchive/schema"
)

const (
	// watchGap is the resolution of a timed run's start.
	watchGap = 5 * time.Millisecond
	// Progress and health are asked for seldom, because asking takes CPU from the run.
	progressGap, healthGap = 400 * time.Millisecond, 15 * time.Second
	// longestRun ends a run that is stuck.
	longestRun = time.Hour
)

// drain is one timed passage of a source's rows into an archive.
type drain struct {
	rows int64
	took time.Duration
	cpu  cpuTimes
	peak memory
}

func (d drain) rate() float64 { return float64(d.rows) / d.took.Seconds() }

func each(drains []drain, value func(drain) float64) (values result.Series) {
	for _, d := range drains {
		values = append(values, value(d))
	}
	return values
}

// pipeline is a running ingest and sink.
type pipeline struct {
	rig.Install
	ingest, sink rig.Node
	stored       *archive.Archive
}

// timeDrain starts the sink, then ingest. The clock runs from just before
// ingest first asks for the source's log until the sink has stored its last row.
func (l *lab) timeDrain(ctx context.Context, install rig.Install, from source, into *stack.Server) (d drain, p pipeline, err error) {
	readers, err := l.readerCount(ctx, from)
	if err != nil {
		return d, p, err
	}
	earlier, err := readers()
	if err != nil {
		return d, p, err
	}
	if p, err = l.startSink(ctx, install); err != nil {
		return d, p, err
	}
	started := make(chan error, 1)
	go func() {
		var err error
		p.ingest, err = install.Start(ctx, "ingest")
		started <- err
	}()
	var began time.Time
	var before cpuTimes
	pids := processIDs{from.PID(), 0, l.kafka.PID(), p.sink.PID(), into.PID()}
	err = until(ctx, "ingest to read the log", watchGap, time.Minute, func() (bool, error) {
		asked, spent := time.Now(), pids.cpu()
		count, err := readers()
		if count <= earlier {
			began, before = asked, spent
		}
		return count > earlier, err
	})
	if err := <-started; err != nil {
		return d, p, err
	}
	l.closeLater(p.ingest.Close)
	if err != nil {
		return d, p, fmt.Errorf("%w\n%s", err, p.ingest.Log())
	}
	pids[1] = p.ingest.PID()
	spentBy := watchCPU(pids)
	ended, err := p.catchUp(ctx)
	d.took, d.cpu = ended.Sub(began), spentBy(ended)
	for i := range d.cpu {
		d.cpu[i] -= before[i]
	}
	if err == nil {
		d.peak, err = p.peakMemory()
	}
	return d, p, err
}

func (l *lab) startSink(ctx context.Context, install rig.Install) (p pipeline, err error) {
	p.Install = install
	if p.stored, err = l.openArchive(ctx, install.Settings["CLICKHOUSE_URL"]); err == nil {
		p.sink, err = l.startStage(ctx, install, "sink")
	}
	return p, err
}

func (l *lab) startPipeline(ctx context.Context, install rig.Install) (p pipeline, err error) {
	if p, err = l.startSink(ctx, install); err == nil {
		p.ingest, err = l.startStage(ctx, install, "ingest")
	}
	return p, err
}

// catchUp waits until the archive holds all that was written before the call,
// and returns when its last write became queryable. The progress mark comes up
// to two seconds later, so that time is taken from the sink's notes to query nodes.
func (p pipeline) catchUp(ctx context.Context) (queryable time.Time, err error) {
	through, checked := time.Now().UnixMilli(), time.Now()
	err = until(ctx, "the archive to catch up", progressGap, longestRun, func() (bool, error) {
		progress, err := p.stored.Progress(ctx)
		slowest := archive.Slowest(progress)
		done := slowest.ReadThrough >= through && slowest.CopyLeft == 0
		if done || time.Since(checked) > healthGap {
			checked = time.Now()
			for _, node := range []rig.Node{p.ingest, p.sink} {
				if node.Server != nil && err == nil {
					_, err = statusOf(ctx, node)
				}
			}
		}
		return done, err
	})
	if err == nil {
		err = p.stored.QueryRow(ctx, "SELECT max(at) FROM changes").Scan(&queryable)
	}
	return queryable, err
}

// statusOf refuses a stage that has had to retry, since its timing would mean nothing.
func statusOf(ctx context.Context, node rig.Node) (web.Sync, error) {
	var detail struct{ Sync web.Sync }
	reply, err := node.Get(ctx, "/api/health/detail", "")
	if err == nil {
		err = json.Unmarshal(reply, &detail)
	}
	if ctx.Err() == nil && (err != nil || detail.Sync.Failed > 0) {
		err = errors.Join(err, fmt.Errorf("a stage failed:\n%.3000s", node.Log()))
	}
	return detail.Sync, err
}

func (l *lab) openStream(ctx context.Context, install rig.Install) (*kafka.Stream, error) {
	topic, err := kafka.Connect(install.Settings["STREAM_URL"])
	if err != nil {
		return nil, err
	}
	l.closeLater(topic.Close)
	return topic, topic.Prepare(ctx)
}

// rewind saves the checkpoint that an ingest stopped at that place would have left.
func (l *lab) rewind(ctx context.Context, install rig.Install, place logPlace, stopped time.Time) error {
	topic, err := l.openStream(ctx, install)
	if err != nil {
		return err
	}
	checkpoint := &schema.Checkpoint{
		Mark: &schema.Mark{Position: place.Position, Version: schema.NextEpoch(0, stopped), ReadThrough: stopped.UnixMilli()},
	}
	if err := topic.NoteOffsets(ctx, checkpoint); err != nil {
		return err
	}
	return topic.Save(ctx, checkpoint)
}

// drainPlan says what a new archive takes from a source.
type drainPlan struct {
	from  source
	place logPlace
	// copyTables makes it a first copy, rather than a backlog in the log.
	copyTables bool
	verify     bool
}

// drainOnce times the plan on a new topic and database, and checks the outcome.
func (l *lab) drainOnce(ctx context.Context, plan drainPlan) (drain, error) {
	defer l.scope()()
	url, err := l.newDatabase(ctx)
	if err != nil {
		return drain{}, err
	}
	install := l.newInstall(ctx, url).With("SOURCE_URL", plan.from.URL())
	if !plan.copyTables {
		if err := l.rewind(ctx, install, plan.place, plan.from.Written); err != nil {
			return drain{}, err
		}
	}
	d, p, err := l.timeDrain(ctx, install, plan.from, l.clickhouse)
	if d.rows = plan.place.Rows; err == nil {
		err = plan.place.Tally.check(ctx, p.stored, 0)
	}
	if err == nil && plan.verify {
		err = command(ctx, install, "verify")
	}
	return d, err
}

// drainRepeatedly verifies the first repeat, if the plan verifies. An untimed
// run comes first while Kafka's code is not yet compiled, or the tables not yet cached.
func (l *lab) drainRepeatedly(ctx context.Context, name string, plan drainPlan) ([]drain, error) {
	if drains, done := l.drains[name]; done {
		return drains, nil
	}
	if !l.kafkaWarm || plan.copyTables {
		warmUp := plan
		warmUp.verify = false
		if _, err := l.drainOnce(ctx, warmUp); err != nil {
			return nil, err
		}
		l.kafkaWarm = true
	}
	var drains []drain
	_, err := l.repeat(name+", rows/s", func(int) (float64, error) {
		d, err := l.drainOnce(ctx, plan)
		drains, plan.verify = append(drains, d), false
		return d.rate(), err
	})
	if err == nil {
		l.drains[name] = drains
	}
	return drains, err
}
