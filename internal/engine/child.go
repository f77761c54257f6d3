package engine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"time"

	"github.com/creack/pty"
	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const (
	// ChildVariable marks the child, and holds the library's path.
	ChildVariable = "_WFARCHIVE_ENGINE_LIBRARY"
	// lifelineFD is a pipe whose other end only the parent holds.
	lifelineFD = 3
	// queryFunction is the library's `clickhouse local`.
	queryFunction = "chdb_query_cmdline"

	// startupQuery blocks on the pipe at descriptor 4, so ClickHouse shuts down
	// in order when the parent closes it. INFILE needs no right to read files.
	startupQuery = `
		SYSTEM START LISTEN TCP;
		INSERT INTO FUNCTION null('line String') FROM INFILE '/dev/fd/4' FORMAT LineAsString;
		SYSTEM STOP LISTEN TCP`
)

// hookCalled keeps Start from re-running a program that would not turn into an engine.
var hookCalled bool

// RunIfChild must be the first call in main of any program that calls Start. In the
// process that Start spawns it runs the engine and never returns.
func RunIfChild() {
	hookCalled = true
	library := os.Getenv(ChildVariable)
	if library == "" {
		return
	}
	// A service manager may signal every process at once, while the parent
	// still needs the engine for its last batch.
	signal.Ignore(unix.SIGTERM)
	// A limit on the size of files is then a failed write like any other.
	signal.Ignore(unix.SIGXFSZ)
	go exitWithParent()
	if err := runClickHouse(library, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// exitWithParent exits at once, which frees the data directory for the
// parent's successor. Acknowledged inserts are already in their files.
func exitWithParent() {
	_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
	os.Exit(1)
}

// runClickHouse runs `clickhouse local` until its start-up query ends.
func runClickHouse(library string, args []string) error {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("load the engine library: %w: delete %s and run `wfarchive engine fetch`, or set WFARCHIVE_CLICKHOUSE_URL",
			err, strings.TrimSuffix(library, "/"+libraryFile))
	}
	if err := guardWrites(library, handle); err != nil {
		return fmt.Errorf("guard the engine's writes: %w: set WFARCHIVE_CLICKHOUSE_URL to use a server instead", err)
	}
	var (
		run         func(argc int32, argv **byte) uintptr
		resultError func(result uintptr) string
	)
	purego.RegisterLibFunc(&run, handle, queryFunction)
	purego.RegisterLibFunc(&resultError, handle, "chdb_result_error")

	terminal, err := attachTerminal()
	if err != nil {
		return fmt.Errorf("open a terminal for the engine: %w", err)
	}
	defer terminal.Close()
	args = append(args, "--interactive", "--disable_suggestion", "--history_file=/dev/null", "--progress=off", "--query="+startupQuery)

	var pinner runtime.Pinner
	defer pinner.Unpin()
	argv := make([]*byte, len(args)+1)
	for i, arg := range args {
		argv[i] = &append([]byte(arg), 0)[0]
		pinner.Pin(argv[i])
	}
	if message := resultError(run(int32(len(args)), &argv[0])); message != "" {
		return errors.New(message)
	}
	return nil
}

// attachTerminal makes standard input a terminal. Only in interactive mode
// does `clickhouse local` survive a failed login or a reset connection; in any
// other it aborts. A prompt follows the start-up query, whether that fails or
// is stopped. Ctrl-D ends it, and is repeated since the prompt drops type-ahead.
func attachTerminal() (io.Closer, error) {
	keyboard, tty, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer tty.Close()
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			if _, err := keyboard.WriteString("\x04"); err != nil {
				return
			}
		}
	}()
	return keyboard, unix.Dup2(int(tty.Fd()), 0)
}
