package stack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"wfarchive/internal/freeport"
)

// janitorScript remembers the last process group that it was told of. Its
// input ends on Close or when this process dies, however it dies; it then
// kills that group and removes the server's files.
const janitorScript = `
while read -r line; do group=$line; done
[ -z "$group" ] || kill -s KILL -- "-$group"
for attempt in 1 2 3 4 5; do rm -rf "$1" && exit; sleep 1; done
exit 1`

// instance is one run of a server.
type instance interface {
	PID() int
	Stop() error
	Kill()
}

// Server is a server on loopback, with its own ports and files. It runs until
// Close or the end of this process.
type Server struct {
	name   string
	dir    string
	url    string
	ports  []freeport.Port
	launch func(context.Context) (instance, error)

	janitor   *exec.Cmd
	toJanitor io.WriteCloser

	mu      sync.Mutex
	running instance
}

// start gives a new server its directory and ports, has configure set its URL
// and its launch function, and launches it.
func start(ctx context.Context, name string, ports int, configure func(*Server) error) (_ *Server, err error) {
	s := &Server{name: name}
	if s.dir, err = os.MkdirTemp("", "wfarchive-"+name+"-"); err != nil {
		return nil, err
	}
	s.janitor = exec.Command("sh", "-c", janitorScript, "janitor", s.dir)
	s.janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that it outlives Ctrl-C
	if s.toJanitor, err = s.janitor.StdinPipe(); err != nil {
		return nil, err
	}
	if err := s.janitor.Start(); err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	for range ports {
		port, err := freeport.Reserve()
		if err != nil {
			return nil, err
		}
		s.ports = append(s.ports, port)
	}
	if err := configure(s); err != nil {
		return nil, fmt.Errorf("prepare %s: %w", name, err)
	}
	if err := s.Restart(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// URL is the server's address in the form that wfarchive takes.
func (s *Server) URL() string { return s.url }

// Addr is the host:port on which the server listens.
func (s *Server) Addr() string { return s.ports[0].Addr() }

// Dir holds the server's data and its log.
func (s *Server) Dir() string { return s.dir }

// PID is the server's process id, or 0 while it is stopped.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		return 0
	}
	return s.running.PID()
}

// Stop shuts the server down in order, and keeps its ports and data.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stop()
}

// Kill is Stop by SIGKILL.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		s.running.Kill()
		s.running = nil
	}
}

// Restart stops the server if it runs, starts it on the same ports and data,
// and waits until it answers.
func (s *Server) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.stop(); err != nil {
		return err
	}
	running, err := s.launch(ctx)
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	s.running = running
	return nil
}

// Close kills the server and removes its data.
func (s *Server) Close() error {
	s.Kill()
	for _, port := range s.ports {
		port.Close()
	}
	s.toJanitor.Close()
	if s.janitor.ProcessState != nil {
		return nil
	}
	if err := s.janitor.Wait(); err != nil {
		return fmt.Errorf("remove %s: %w", s.dir, err)
	}
	return nil
}

func (s *Server) stop() error {
	running := s.running
	if running == nil {
		return nil
	}
	s.running = nil
	if err := running.Stop(); err != nil {
		return fmt.Errorf("stop %s: %w", s.name, err)
	}
	return nil
}
