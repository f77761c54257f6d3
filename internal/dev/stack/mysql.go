package stack

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"wfarchive/internal/freeport"
	"wfarchive/internal/toolcache"
)

const mysqlVersion = "8.4.2"

// mysqlSetup runs once, when a data directory is made. It writes no binlog.
const mysqlSetup = "FLUSH PRIVILEGES;\nCREATE DATABASE " + SourceDatabase + ";\n" +
	"ALTER USER root@localhost IDENTIFIED BY '" + Password + "';\n"

// StartMySQL starts MySQL with its default settings but no fsync, then args.
func StartMySQL(ctx context.Context, args ...string) (*Server, error) {
	bin, err := Conda(ctx, "mysql-server="+mysqlVersion)
	if err != nil {
		return nil, err
	}
	mysqld := filepath.Join(bin, "mysqld")
	initialise := func(dir, setupFile string) error {
		err := toolcache.Program{Name: mysqld}.Run(ctx, dir, append(mysqlBaseArgs(dir),
			"--initialize-insecure", "--init-file="+setupFile, "--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF")...)
		if err != nil {
			return err
		}
		// Without this file each copy makes up its own server UUID.
		return os.Remove(filepath.Join(dir, "data", "auto.cnf"))
	}
	return startFromTemplate(ctx, "mysql-data-"+mysqlVersion, initialise, []string{mysqld}, append([]string{"--mysqlx=OFF"}, args...))
}

// startFromTemplate starts MySQL or MariaDB on a copy of a cached data
// directory, which is much quicker than initialising one.
func startFromTemplate(ctx context.Context, cacheName string, initialise func(dir, setupFile string) error, command, args []string) (*Server, error) {
	template, err := toolcache.Ensure(ctx, cacheName, os.Stderr, func(dir string) error {
		setupFile := filepath.Join(dir, "setup.sql")
		if err := os.WriteFile(setupFile, []byte(mysqlSetup), 0o600); err != nil {
			return err
		}
		return initialise(dir, setupFile)
	})
	if err != nil {
		return nil, err
	}
	return StartProgram(ctx, "mysql", 1, func(dir string, ports []freeport.Port) (Program, error) {
		return mysqlProgram(command, dir, ports[0], args), os.CopyFS(filepath.Join(dir, "data"), os.DirFS(filepath.Join(template, "data")))
	})
}

// mysqlBaseArgs ignore the machine's option files, and let root run the server.
func mysqlBaseArgs(dir string) []string {
	args := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return args
}

func mysqlProgram(command []string, dir string, port freeport.Port, args []string) Program {
	address := fmt.Sprintf("mysql://root:%s@%s/%s", Password, port.Addr(), SourceDatabase)
	return Program{
		URL: address,
		Command: slices.Concat(command, mysqlBaseArgs(dir), []string{
			"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port.Number), "--socket=mysql.sock",
			"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync", "--innodb-doublewrite=OFF",
		}, args),
		Ready: func(ctx context.Context) error {
			db, err := OpenMySQL(address)
			if err != nil {
				return err
			}
			defer db.Close()
			// Any answer will do: a test may have dropped the database or required TLS.
			var refusal *mysql.MySQLError
			if err := db.PingContext(ctx); !errors.As(err, &refusal) {
				return err
			}
			return nil
		},
	}
}

// OpenMySQL opens a mysql:// URL, with several statements allowed in a call.
func OpenMySQL(address string) (*sql.DB, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.Addr, config.DBName, config.User = u.Host, strings.TrimPrefix(u.Path, "/"), u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.MultiStatements = true
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
