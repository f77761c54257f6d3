package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"wfarchive/internal/freeport"
)

const (
	pollInterval = 25 * time.Millisecond
	stopTimeout  = 20 * time.Second
	maxComplaint = 600 // bytes
	complaintEnd = 150
)

// process is one run of the child.
type process struct {
	cmd      *exec.Cmd
	stopPipe *os.File
	exited   chan struct{}
	logPath  string
}

// spawnReady starts the child and waits until it answers.
func (e *Engine) spawnReady(ctx context.Context) (*process, error) {
	p, err := e.spawn()
	if err != nil {
		return nil, err
	}
	if err := p.awaitReady(ctx, e.access); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

func (e *Engine) spawn() (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(e.dir, logFile))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	lifelineEnd, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer lifelineEnd.Close()
	stopEnd, stopPipe, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	defer stopEnd.Close()

	cmd := exec.Command(self, "--path="+filepath.Join(e.dir, dbFolder), "--config-file="+filepath.Join(e.dir, "config.xml"),
		"--listen_host=127.0.0.1", "--tcp_port="+strconv.Itoa(e.access.Port))
	cmd.Dir = e.dir
	// Keys to S3 are always given, so the engine has nothing to ask a cloud's metadata service.
	cmd.Env = append(os.Environ(), ChildVariable+"="+e.library, "AWS_EC2_METADATA_DISABLED=true")
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{lifelineEnd, stopEnd, e.lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of Ctrl-C's reach
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, lifeline.Close(), stopPipe.Close())
	}
	p := &process{cmd: cmd, stopPipe: stopPipe, logPath: log.Name(), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		defer lifeline.Close()
		defer stopPipe.Close()
		_ = cmd.Wait() // outcome reads the status
	}()
	return p, nil
}

func (a access) connect() (clickhouse.Conn, error) {
	return clickhouse.Open(&clickhouse.Options{
		Addr:        []string{freeport.Addr(a.Port)},
		Auth:        clickhouse.Auth{Username: User, Password: a.Password},
		Settings:    clickhouse.Settings{"log_queries": 0},
		DialTimeout: 2 * time.Second,
	})
}

// awaitReady has no deadline of its own: a large archive takes long to load.
func (p *process) awaitReady(ctx context.Context, a access) error {
	conn, err := a.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	for conn.Ping(ctx) != nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.exited:
			return p.outcome()
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// outcome describes how the process ended, and what it complained of.
func (p *process) outcome() error {
	text, _ := os.ReadFile(p.logPath) // the status alone will do
	complaint := strings.Join(strings.Fields(string(text)), " ")
	if p.cmd.ProcessState.ExitCode() == exitWriteFailed {
		return fmt.Errorf("it stopped rather than keep a part that it could not write, so check the disk: %s", cmp.Or(complaint, "it is full or failing"))
	}
	if complaint == "" {
		return errors.New(p.cmd.ProcessState.String())
	}
	if len(complaint) > maxComplaint {
		// The cause comes first and its code last, with a table's whole definition between them.
		complaint = fmt.Sprintf("%s … %s; all of it is in %s, and docs/what-if.md has the remedies",
			complaint[:maxComplaint-complaintEnd], complaint[len(complaint)-complaintEnd:], p.logPath)
	}
	return fmt.Errorf("%s: %s", p.cmd.ProcessState, complaint)
}

func (p *process) stop() error {
	p.stopPipe.Close()
	select {
	case <-p.exited:
		if p.cmd.ProcessState.Success() {
			return nil
		}
		return p.outcome()
	case <-time.After(stopTimeout):
		p.kill()
		return fmt.Errorf("killed after not stopping within %s", stopTimeout)
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}
