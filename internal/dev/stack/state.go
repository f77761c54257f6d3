package stack

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// State is the .stack directory of a checkout, through which a detached stack
// is found. Its owner holds a lock there, so stale files are never believed.
type State struct{ Dir string }

// Detached describes a stack that runs in the background.
type Detached struct {
	// PID is the process that owns the servers.
	PID int
	// URLs are keyed by Kind.TestVariable, and are absent while the servers start.
	URLs map[string]string
}

// FindState returns the state directory at the root of the enclosing Go module.
func FindState() (State, error) {
	dir, err := os.Getwd()
	if err != nil {
		return State{}, err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return State{Dir: filepath.Join(dir, ".stack")}, nil
		}
	}
	return State{}, errors.New("no go.mod here or above: run this inside the checkout")
}

// EnvFile is the shell script that exports the servers' URLs.
func (s State) EnvFile() string { return filepath.Join(s.Dir, "env") }

// Lock is held by the owner for as long as it lives.
func (s State) Lock() *flock.Flock { return flock.New(filepath.Join(s.Dir, "lock")) }

func (s State) file() string { return filepath.Join(s.Dir, "state.json") }

// Running returns the detached stack, or nil if there is none.
func (s State) Running() (*Detached, error) {
	data, err := os.ReadFile(s.file())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	lock := s.Lock()
	defer lock.Close()
	if unowned, err := lock.TryRLock(); unowned || err != nil {
		return nil, err
	}
	var detached Detached
	return &detached, json.Unmarshal(data, &detached)
}

// Publish records this process as the owner of the servers, of which there may be none yet.
func (s State) Publish(servers Stack) error {
	detached := Detached{PID: os.Getpid(), URLs: map[string]string{}}
	var env []byte
	for _, kind := range Kinds {
		if server := servers[kind]; server != nil {
			detached.URLs[kind.TestVariable] = server.URL()
			env = fmt.Appendf(env, "export %s='%s'\n", kind.Variable, server.URL())
		}
	}
	data, err := json.Marshal(detached)
	if err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(s.EnvFile(), env, 0o600), os.WriteFile(s.file()+".new", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(s.file()+".new", s.file())
}

// Clear removes what Publish wrote.
func (s State) Clear() error { return errors.Join(os.RemoveAll(s.file()), os.RemoveAll(s.EnvFile())) }
