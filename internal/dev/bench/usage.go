package bench

import (
	"errors"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"wfarchive/internal/dev/rig"
)

const cpuGap = 50 * time.Millisecond

var drainProcesses = [...]string{"the source", "ingest", "Kafka", "the sink", "ClickHouse"}

// These follow the order of drainProcesses.
type (
	processIDs [len(drainProcesses)]int
	cpuTimes   [len(drainProcesses)]float64
)

// cpu is in seconds, and 0 for a process that has not started.
func (ids processIDs) cpu() (seconds cpuTimes) {
	for i, pid := range ids {
		if process, err := procfs.NewProc(pid); err == nil {
			stat, _ := process.Stat()
			seconds[i] = stat.CPUTime()
		}
	}
	return seconds
}

// watchCPU samples until spentBy is called, because a run's end is known only afterwards.
func watchCPU(ids processIDs) (spentBy func(past time.Time) cpuTimes) {
	asked, answer := make(chan time.Time), make(chan cpuTimes)
	go func() {
		var times []time.Time
		var samples []cpuTimes
		for {
			times, samples = append(times, time.Now()), append(samples, ids.cpu())
			select {
			case <-time.After(cpuGap):
			case past := <-asked:
				next, _ := slices.BinarySearchFunc(times, past, time.Time.Compare)
				answer <- samples[min(next, len(samples)-1)]
				return
			}
		}
	}()
	return func(past time.Time) cpuTimes {
		asked <- past
		return <-answer
	}
}

// memory is peak resident size, in MB.
type memory struct{ ingest, sink float64 }

func (p pipeline) peakMemory() (memory, error) {
	ingest, ingestErr := peakMegabytes(p.ingest)
	sink, sinkErr := peakMegabytes(p.sink)
	return memory{ingest, sink}, errors.Join(ingestErr, sinkErr)
}

func peakMegabytes(node rig.Node) (float64, error) {
	process, err := procfs.NewProc(node.PID())
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / 1e6, err
}
