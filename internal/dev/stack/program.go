package stack

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"wfarchive/internal/freeport"
)

const (
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
	probeTimeout = 2 * time.Second
	pollInterval = 50 * time.Millisecond
)

// Program says how to run a server that this package does not know.
type Program struct {
	URL string
	// Command runs in the server's directory, and must bind to loopback only.
	Command []string
	// Ready is called until it succeeds, once the first port is open.
	Ready func(context.Context) error
}

// StartProgram starts any server. Describe gets its directory and the number of ports asked for.
func StartProgram(ctx context.Context, name string, ports int, describe func(dir string, ports []freeport.Port) (Program, error)) (*Server, error) {
	return start(ctx, name, ports, func(s *Server) error {
		program, err := describe(s.dir, s.ports)
		s.url = program.URL
		s.launch = func(ctx context.Context) (instance, error) { return s.run(ctx, program) }
		return err
	})
}

// child is one run of a Program, in a process group of its own.
type child struct {
	process *os.Process
	exited  chan struct{}
}

func (s *Server) run(ctx context.Context, program Program) (instance, error) {
	log, err := os.OpenFile(filepath.Join(s.dir, "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program.Command[0], program.Command[1:]...)
	cmd.Dir = s.dir
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	_, err = fmt.Fprintln(s.toJanitor, cmd.Process.Pid)
	c := &child{process: cmd.Process, exited: make(chan struct{})}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		defer close(c.exited)
		_ = cmd.Wait()
		_ = syscall.Kill(-c.PID(), syscall.SIGKILL) // its own children, if any
		_, _ = fmt.Fprintln(s.toJanitor)            // the id may now be reused
		cancel(fmt.Errorf("it ended with %s", cmd.ProcessState))
	}()
	if err == nil {
		err = await(ctx, func(ctx context.Context) error {
			if err := dial(ctx, s.Addr()); err != nil {
				return err
			}
			return program.Ready(ctx)
		})
	}
	if err != nil {
		c.Kill()
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%w\n%s", err, output[max(0, len(output)-3000):])
	}
	return c, nil
}

func dial(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// await calls probe until it succeeds.
func await(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last answer: %w)", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}

func (c *child) PID() int { return c.process.Pid }

func (c *child) Stop() error {
	_ = c.process.Signal(syscall.SIGTERM) // fails only if it has exited
	select {
	case <-c.exited:
		return nil
	case <-time.After(stopTimeout):
		c.Kill()
		return fmt.Errorf("killed after not stopping within %s", stopTimeout)
	}
}

func (c *child) Kill() {
	_ = c.process.Kill() // fails only if it has exited
	<-c.exited
}
