package stack

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"wfarchive/internal/toolcache"
)

// StartMariaDB starts the distribution's MariaDB with a row-format binlog,
// which it does not write by default, then args.
func StartMariaDB(ctx context.Context, args ...string) (*Server, error) {
	root, err := Debian(ctx, "mariadb-server-core", "mariadb-client-core")
	if err != nil {
		return nil, err
	}
	base := filepath.Join(root, "usr")
	libraries, err := filepath.Glob(filepath.Join(base, "lib", "*-linux-gnu"))
	if err != nil {
		return nil, err
	}
	libraryPath := "LD_LIBRARY_PATH=" + strings.Join(libraries, ":")
	settings := []string{"--basedir=" + base, "--innodb-log-file-size=8M"}
	initialise := func(dir, setupFile string) error {
		return toolcache.Program{Name: "env"}.Run(ctx, dir, slices.Concat(
			[]string{libraryPath, filepath.Join(base, "bin", "mariadb-install-db")}, mysqlBaseArgs(dir), settings,
			[]string{"--force", "--skip-test-db", "--auth-root-authentication-method=normal", "--extra-file=" + setupFile})...)
	}
	command := []string{"env", libraryPath, filepath.Join(base, "sbin", "mariadbd")}
	return startFromTemplate(ctx, "mariadb-data", initialise, command,
		slices.Concat(settings, []string{"--log-bin=binlog", "--binlog-format=ROW", "--character-set-server=utf8mb4"}, args))
}
