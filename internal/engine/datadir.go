package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"text/template"
	"time"

	"github.com/cenkalti/backoff/v5"

	"wfarchive/internal/durable"
	"wfarchive/internal/freeport"
)

const (
	// User is the engine's only account.
	User = "wfarchive"
	// Database is the database that URLs name. The engine does not create it.
	Database = "wfarchive"

	accessFile = "access.json"
	dbFolder   = "db"
	extraFile  = "config.d/extra.xml"
	logFile    = "engine.log"

	// lockWait lets the engine of a killed process exit.
	lockWait = 2 * time.Second
)

var (
	// ErrLocked means that another process runs an engine on the data directory.
	ErrLocked = errors.New("another wfarchive process is using it: stop that one, or set a different WFARCHIVE_DATA_DIR")
	// ErrNotRunning means that no process runs an engine on the data directory.
	ErrNotRunning = errors.New("no embedded ClickHouse is running there: start `wfarchive run`, or set WFARCHIVE_CLICKHOUSE_URL")
)

//go:embed *.xml.tmpl
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "*"))

// access is what a client needs to reach the engine.
type access struct {
	Port     int    `json:"port"`
	Password string `json:"password"`
}

func (a access) url() string {
	u := url.URL{Scheme: "clickhouse", User: url.UserPassword(User, a.Password), Host: freeport.Addr(a.Port), Path: Database}
	return u.String()
}

// URL returns the address of the engine that some process runs on dataDir.
func URL(dataDir string) (string, error) {
	dir := engineDir(dataDir)
	// The lock decides, so the password never goes to a stranger who took the port.
	lock, err := tryLock(dir)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		lock.Close()
		err = ErrNotRunning
	}
	if !errors.Is(err, ErrLocked) {
		return "", fmt.Errorf("data directory %s: %w", dataDir, err)
	}
	saved, err := readAccess(dir)
	if err != nil {
		return "", err
	}
	return saved.url(), nil
}

// BackupDir is where BACKUP and RESTORE find a File('name') that is not absolute.
func BackupDir(dataDir string) string { return filepath.Join(engineDir(dataDir), "backups") }

func engineDir(dataDir string) string { return filepath.Join(dataDir, "clickhouse") }

// tryLock locks the directory. The child inherits the file, so the lock lasts
// until both processes are gone.
func tryLock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, err
	}
	return file, nil
}

// claim creates the directory, private to this user, and locks it.
func claim(ctx context.Context, dir string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(extraFile)), 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	return backoff.Retry(ctx, func() (*os.File, error) { return tryLock(dir) },
		backoff.WithBackOff(backoff.NewConstantBackOff(pollInterval)), backoff.WithMaxElapsedTime(lockWait))
}

func readAccess(dir string) (saved access, err error) {
	path := filepath.Join(dir, accessFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return saved, err
	}
	if json.Unmarshal(data, &saved) != nil {
		return saved, fmt.Errorf("%s is damaged: delete it, and the next start makes a new one", path)
	}
	return saved, nil
}

// chooseAccess keeps the saved password, and the saved port while it is free.
func chooseAccess(dir string, opts Options) (access, error) {
	saved, err := readAccess(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return access{}, err
	}
	chosen := access{Port: cmp.Or(opts.Port, saved.Port), Password: cmp.Or(opts.Password, saved.Password, rand.Text())}
	if opts.Port == 0 && (saved.Port == 0 || freeport.Check(saved.Port) != nil) {
		port, err := freeport.Reserve()
		if err != nil {
			return access{}, err
		}
		defer port.Close()
		chosen.Port = port.Number
	}
	if chosen == saved {
		return chosen, nil
	}
	data, err := json.Marshal(chosen)
	if err != nil {
		return access{}, err
	}
	return chosen, replaceFile(filepath.Join(dir, accessFile), data)
}

func writeConfig(dir string, opts Options, password string) error {
	values := map[string]any{
		"User":         User,
		"PasswordHash": fmt.Sprintf("%x", sha256.Sum256([]byte(password))),
		"BackupDir":    BackupDir(opts.DataDir),
		"Cold":         opts.Cold,
		"ColdPolicy":   ColdPolicy,
		"Backups":      opts.Backups,
		"BackupDisk":   BackupDisk,
		"QueryLog":     opts.QueryLog,
	}
	for _, name := range []string{"config.xml", "users.xml"} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, name+".tmpl", values); err != nil {
			return err
		}
		if err := replaceFile(filepath.Join(dir, name), text.Bytes()); err != nil {
			return err
		}
	}
	return replaceFile(filepath.Join(dir, extraFile), []byte("<clickhouse>"+opts.Config+"</clickhouse>\n"))
}

// replaceFile leaves the old content or the new, even after a power cut.
// It writes nothing if they are the same, so that a full disk does not prevent a start.
func replaceFile(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return durable.WriteVia(path+".new", path, data, 0o600)
}
