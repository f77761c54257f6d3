package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const mysqlNoSuchTable = 1146

// mysqlTransient are the server's errors for overload, shutdown, lock conflicts, a failed
// commit, a read-only server and a killed statement or session.
var mysqlTransient = []uint16{1040, 1053, 1205, 1213, 1180, 1290, 1836, 1317, 1927, 3169}

type mysqlStore struct {
	db         *sql.DB
	oldInstall bool
}

func openMySQL(ctx context.Context, rawURL string, opts Options) (Store, error) {
	u, err := url.Parse(rawURL)
	if err != nil || len(u.Path) < 2 {
		return nil, errors.New("the source URL must look like mysql://user:password@host:port/database")
	}
	cfg := mysql.NewConfig()
	cfg.Net, cfg.Addr, cfg.User = "tcp", u.Host, u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	cfg.Loc, cfg.InterpolateParams, cfg.Logger = opts.Zone, true, &mysql.NopLogger{}
	// DATETIME would round a fraction up; Wildfire cuts it off.
	if err := cfg.Apply(mysql.TimeTruncate(time.Second)); err != nil {
		return nil, err
	}
	server, err := connectMySQL(cfg)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	cfg.DBName = u.Path[1:]
	if _, err := server.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS `"+strings.ReplaceAll(cfg.DBName, "`", "``")+"`"); err != nil {
		return nil, fmt.Errorf("open MySQL at %s: %w", u.Host, err)
	}
	db, err := connectMySQL(cfg)
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(64)
	return &mysqlStore{db, opts.OldInstall}, nil
}

func connectMySQL(cfg *mysql.Config) (*sql.DB, error) {
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func (s *mysqlStore) Close() error { return s.db.Close() }

func (s *mysqlStore) Create(ctx context.Context, t Table) error {
	midIndex := "UNIQUE INDEX"
	if s.oldInstall {
		midIndex = "INDEX"
	}
	_, err := s.exec(ctx, fmt.Sprintf(mysqlDDL[t.Kind], t, t.Shard, midIndex))
	return err
}

func (s *mysqlStore) Insert(ctx context.Context, rows ...Row) error { return s.insert(ctx, rows, "") }

func (s *mysqlStore) Upsert(ctx context.Context, b *Body) error {
	return s.insert(ctx, []Row{b}, " ON DUPLICATE KEY UPDATE _data=VALUES(_data),"+
		"_searchable_key=VALUES(_searchable_key),_dt=VALUES(_dt),_content_type=VALUES(_content_type)")
}

func (s *mysqlStore) insert(ctx context.Context, rows []Row, suffix string) error {
	t := rows[0].Table()
	var args []any
	for _, r := range rows {
		args = appendValues(args, r)
	}
	tuple := ",(?" + strings.Repeat(",?", len(args)/len(rows)-1) + ")"
	query := "INSERT INTO " + t.String() + " (" + mysqlColumns[t.Kind] + ") VALUES " + strings.Repeat(tuple, len(rows))[1:] + suffix
	return retry(ctx, mysqlRetryable, func(again bool) error {
		if again {
			// The statement is atomic, so one row speaks for all.
			if done, err := s.holds(ctx, rows[0]); done || err != nil {
				return err
			}
		}
		_, err := s.db.ExecContext(ctx, query, args...)
		return err
	})
}

func appendValues(args []any, row Row) []any {
	switch r := row.(type) {
	case *Body:
		return append(args, r.Mid, r.From, r.Type, r.Target, r.Line, r.Data, r.SearchableKey, r.Time, r.ContentType, r.To)
	case *UserRow:
		return append(args, r.Mid, r.User, r.Seq, r.Time, r.Line, r.Type, r.Target, r.Directing, r.ContentType)
	case *GroupRow:
		// The real encoding of _to is not public, so readers may rely only on its being set.
		var to []byte
		if len(r.To) > 0 {
			to = []byte(strings.Join(r.To, "\x00"))
		}
		return append(args, r.Mid, r.Sender, r.Group, r.Line, r.Seq, r.PersistFlag, 0, to, r.ContentType, r.Duration, r.Time.UnixMilli())
	}
	return args
}

// holds reports whether an attempt whose reply was lost wrote the row. The locking read waits
// for a commit that is still under way.
func (s *mysqlStore) holds(ctx context.Context, row Row) (bool, error) {
	var query string
	var args []any
	switch r := row.(type) {
	case *Body:
		query, args = "SELECT _data = ? FROM %s WHERE _mid = ? ORDER BY id DESC", []any{r.Data, r.Mid}
	case *UserRow:
		query, args = "SELECT TRUE FROM %s WHERE _uid = ? AND _seq = ? AND _mid = ?", []any{r.User, r.Seq, r.Mid}
	case *GroupRow:
		query, args = "SELECT TRUE FROM %s WHERE _mid = ?", []any{r.Mid}
	}
	var found bool
	err := s.db.QueryRowContext(ctx, fmt.Sprintf(query, row.Table())+" LIMIT 1 LOCK IN SHARE MODE", args...).Scan(&found)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return found, err
}

func (s *mysqlStore) Delete(ctx context.Context, t Table, f Filter) (bool, error) {
	query, joiner := "DELETE FROM "+t.String(), " WHERE "
	var args []any
	for _, c := range f.conditions() {
		if c.column == "_dt" && t.Kind == GroupRows {
			c.value = f.Before.UnixMilli()
		}
		query += joiner + c.column + " " + c.operator + " ?"
		joiner, args = " AND ", append(args, c.value)
	}
	if f.Limit > 0 {
		query += " LIMIT " + strconv.Itoa(f.Limit)
	}
	return s.exec(ctx, query, args...)
}

func (s *mysqlStore) Truncate(ctx context.Context, t Table) error {
	_, err := s.exec(ctx, "TRUNCATE TABLE "+t.String())
	return err
}

// exec runs a statement that is safe to repeat, and reports whether it changed any row.
func (s *mysqlStore) exec(ctx context.Context, query string, args ...any) (bool, error) {
	var changed int64
	err := retry(ctx, mysqlRetryable, func(bool) error {
		result, err := s.db.ExecContext(ctx, query, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	})
	if errors.Is(err, &mysql.MySQLError{Number: mysqlNoSuchTable}) {
		return false, nil
	}
	return changed > 0, err
}

func mysqlRetryable(err error) bool {
	refusal, answered := errors.AsType[*mysql.MySQLError](err)
	return !answered || slices.Contains(mysqlTransient, refusal.Number)
}
