package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"wfarchive/internal/fault"
)

// What an inbox holds, besides readyDir.
const (
	lockedDir    = "locked"
	delayedDir   = "delayed"
	failedDir    = "failed"
	completedDir = "completed"
	ledgerDir    = "ledger"
	stateFile    = "state.json"
)

// maxSpansNamed keeps a log line readable.
const maxSpansNamed = 50

// inbox is the receiving half.
type inbox struct{ folder }

// inboxState is what the inbox knows of its stream. The archive's own record
// of its position outranks it.
type inboxState struct {
	Stream string `json:"stream"`
	// Start is the first number that is not pruned.
	Start int64 `json:"start"`
	// Next is the number that the sink needs, and Filed the highest it ever needed.
	Next  int64 `json:"next"`
	Filed int64 `json:"filed"`
	// Retired lists the streams that an operator has left behind.
	Retired []string `json:"retired,omitempty"`
}

func (in inbox) present() bool { return in.exists("") }

func (in inbox) state() (state inboxState, err error) {
	content, err := os.ReadFile(in.at(stateFile))
	if err != nil {
		return state, ignore(err, fs.ErrNotExist)
	}
	if json.Unmarshal(content, &state) != nil {
		return state, fault.DamagedState.Haltf("delete it; the sink finds its offset from the archive", "%s is damaged", in.at(stateFile))
	}
	return state, nil
}

func (in inbox) update(ctx context.Context, change func(*inboxState) error) error {
	return in.locked(ctx, func() error {
		state, err := in.state()
		if err == nil {
			err = change(&state)
		}
		if err != nil {
			return err
		}
		content, err := json.Marshal(state)
		if err != nil {
			return err
		}
		return replaceFile(in.at(stateFile), append(content, '\n'), fileMode)
	})
}

// waiting lists the folders of files that are not yet archived.
func (in inbox) waiting() []string {
	return []string{in.at(readyDir), in.at(delayedDir), in.at(lockedDir)}
}

// index is of the stream that the sink follows, or else of the one it would take up.
func (in inbox) index() (*fileIndex, error) {
	state, err := in.state()
	s := &fileIndex{id: state.Stream, start: state.Start, filed: state.Filed, undated: in.waiting(), dated: in.at(completedDir)}
	if err != nil || s.id != "" {
		return s, err
	}
	dirs, err := days(s.dated)
	if err != nil {
		return nil, err
	}
	completed, err := list(dirs...)
	if len(completed) > 0 {
		// The state was deleted.
		s.id = completed[len(completed)-1].stream
		numbers := numbersOf(ofStream(completed, s.id))
		s.start, s.filed = numbers[0].First, numbers.end()
	}
	if err != nil || s.id != "" {
		return s, err
	}
	arrived, err := list(s.undated...)
	for _, f := range arrived {
		if _, err := f.read(); !unusable(err) {
			s.id = f.stream
			return s, unreadable(err)
		}
	}
	return s, err
}

// lacking returns the files from a number on that are known to exist and have
// not come whole, and those of them that came damaged.
func (in inbox) lacking(s *fileIndex, from int64) (missing, damaged Numbers, err error) {
	files, err := s.all(from)
	if err != nil {
		return nil, nil, err
	}
	failed, err := list(in.at(failedDir))
	failures, ready := numbersOf(ofStream(failed, s.id)), in.at(readyDir)
	// What lies in ready is unchecked. It vouches for no earlier file, and does
	// not make up for a failed copy.
	files = slices.DeleteFunc(files, func(f file) bool { return f.dir == ready && failures.has(f.number) })
	present := numbersOf(files)
	end := max(from, s.filed, numbersOf(slices.DeleteFunc(files, func(f file) bool { return f.dir == ready })).end())
	if failures.has(end) {
		end = failures.from(end)[0].Last + 1
	}
	missing = between(from, end).without(present)
	return missing, missing.without(missing.without(failures)), err
}

// strangers returns the ids of the waiting files that belong to no stream known here.
func (in inbox) strangers(state inboxState, dirs ...string) (ids []string, err error) {
	files, err := list(dirs...)
	for _, f := range files {
		if f.stream != state.Stream && !slices.Contains(state.Retired, f.stream) && !slices.Contains(ids, f.stream) {
			ids = append(ids, f.stream)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// prune records the new start before it removes anything.
func (in inbox) prune(ctx context.Context, limit time.Time) error {
	expired, err := daysBefore(in.at(completedDir), limit)
	if err != nil {
		return err
	}
	for _, dir := range expired {
		err := in.update(ctx, func(state *inboxState) error {
			files, err := list(dir)
			state.Start = max(state.Start, numbersOf(ofStream(files, state.Stream)).end())
			return err
		})
		if err == nil {
			err = os.RemoveAll(dir)
		}
		if err != nil {
			return err
		}
	}
	state, err := in.state()
	if err != nil {
		return err
	}
	failed, err := list(in.at(failedDir))
	if err != nil {
		return err
	}
	return removeFiles(slices.DeleteFunc(failed, func(f file) bool {
		info, err := os.Stat(f.path())
		return err != nil || info.ModTime().After(limit) || f.stream == state.Stream && f.number >= state.Next
	}))
}

func missingHalt(id string, missing, damaged Numbers) *fault.Halt {
	missing = missing[:min(len(missing), maxSpansNamed)]
	halt := fault.RelayFileMissing.Haltf(fmt.Sprintf("run `wfarchive relay resend %s` at the outbox", missing), "the inbox lacks file %s of stream %s", missing, id)
	if len(damaged) > 0 {
		halt.Cause += fmt.Sprintf(" (%s came damaged)", damaged[:min(len(damaged), maxSpansNamed)])
	}
	return halt
}

func (in inbox) strangerHalt(known string, ids []string) *fault.Halt {
	id := ids[0]
	return fault.RelayConflict.Haltf(
		fmt.Sprintf("if the outbox was restarted or made anew, run `wfarchive relay accept %s`; if not, remove %s", id, in.at(delayedDir, id+"-*")),
		"files of stream %s have come, but this inbox follows stream %s", id, known)
}

func forkHalt(n name) *fault.Halt {
	return fault.RelayConflict.Haltf(restartRemedy, "stream %s has two different files numbered %d, so its outbox was restored or copied", n.stream, n.number)
}

// unreadable adds the remedy to the usual trouble with a carrier's files.
func unreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return &fault.Halt{Code: fault.StreamSetup, Cause: err.Error(), Remedy: "have the carrier write files that the inbox's group can read"}
	}
	return err
}
