// Package rig drives the wfarchive binary from outside, as an operator and an
// app do. End-to-end tests, the demo and benchmarks share it.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"wfarchive/internal/dev/stack"
	"wfarchive/internal/freeport"
)

// Build compiles the product into dir, as a release is compiled.
func Build(ctx context.Context, dir string) (binary string, err error) {
	binary = filepath.Join(dir, "wfarchive")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "wfarchive/cmd/wfarchive")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build wfarchive: %w\n%s", err, output)
	}
	return binary, nil
}

// Install is the binary with one set of settings.
type Install struct {
	Binary string
	// Settings are keyed by variable name, without the WFARCHIVE_ prefix.
	Settings map[string]string
	// Public gives each node its own address as public_url.
	Public bool
}

// With returns a copy with some settings changed: name, value, name, value.
func (i Install) With(pairs ...string) Install {
	i.Settings = maps.Clone(i.Settings)
	for pair := range slices.Chunk(pairs, 2) {
		i.Settings[pair[0]] = pair[1]
	}
	return i
}

// SealKey is what every install is sealed under.
const SealKey = "local-dev-key-of-the-seals"

// command leaves out the caller's own settings, which may name production servers.
func (i Install) command(args ...string) []string {
	command := []string{"env"}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WFARCHIVE_") {
			command = append(command, "-u", name)
		}
	}
	// Roles that run apart are sealed too, and none uses the caller's data folder. Settings may undo either.
	command = append(command, "WFARCHIVE_SEAL_KEY="+SealKey, "XDG_DATA_HOME="+filepath.Join(filepath.Dir(i.Binary), "data"))
	for name, value := range i.Settings {
		command = append(command, "WFARCHIVE_"+name+"="+value)
	}
	return slices.Concat(command, []string{i.Binary}, args)
}

// Node is a process that runs one role, or all.
type Node struct{ *stack.Server }

// Start runs `wfarchive role` on a free port, and waits until it answers.
func (i Install) Start(ctx context.Context, role string, flags ...string) (Node, error) {
	server, err := stack.StartProgram(ctx, role, 1, func(_ string, ports []freeport.Port) (stack.Program, error) {
		url := "http://" + ports[0].Addr()
		if i.Public {
			i = i.With("PUBLIC_URL", url)
		}
		return stack.Program{
			URL:     url,
			Command: i.command(append([]string{role, "--listen", ports[0].Addr()}, flags...)...),
			Ready: func(ctx context.Context) error {
				_, err := call(ctx, http.MethodGet, url+"/api/health/ping", nil, nil)
				return err
			},
		}, nil
	})
	return Node{server}, err
}

// Log returns all that the node has written, across restarts.
func (n Node) Log() string {
	log, _ := os.ReadFile(filepath.Join(n.Dir(), "server.log"))
	return string(log)
}

// Outcome is what a command printed, and its exit code.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

func (o Outcome) String() string {
	return fmt.Sprintf("exit code %d\n%s%s", o.Code, o.Stdout, o.Stderr)
}

// Run runs a command to its end. The error is for one that could not be run.
func (i Install) Run(ctx context.Context, args ...string) (Outcome, error) {
	command := i.command(args...)
	process := exec.CommandContext(ctx, command[0], command[1:]...)
	var stdout, stderr bytes.Buffer
	process.Stdout, process.Stderr = &stdout, &stderr
	err := process.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = ctx.Err()
	}
	return Outcome{Stdout: stdout.String(), Stderr: stderr.String(), Code: process.ProcessState.ExitCode()}, err
}
