package migrate

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"text/template"

	"github.com/pressly/goose/v3"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// A migration is a template, so that one text serves a lone server and each server of a cluster:
//
//	CREATE TABLE IF NOT EXISTS {{.Sharded "t" "intHash64(mid)"}} (...) ENGINE = {{.Engine "ReplacingMergeTree" "version"}} ...;
//	ALTER TABLE {{.Both "t"}} ADD COLUMN ...;
//	ALTER TABLE {{.Local "t"}} ADD INDEX ...;
//
// On a cluster the rows are in t_local, and t is a Distributed table over those of all shards.
// A statement ends with a semicolon at the end of a line, and a comment takes a whole line.

// member is one server's part in a cluster. A lone server has no layout.
type member struct {
	layout
	shard int
	// replica is empty if the cluster has none.
	replica string
}

// migrations lists them all. Each is made into statements only if it has to run.
func (m member) migrations() (all []*goose.Migration, err error) {
	paths, err := fs.Glob(schema.Migrations, "migrations/*.sql")
	for _, path := range paths {
		version, err := goose.NumericComponent(path)
		if err != nil {
			return nil, err
		}
		all = append(all, goose.NewGoMigration(version, &goose.GoFunc{RunDB: func(ctx context.Context, db *sql.DB) error {
			statements, err := m.statements(schema.Migrations, path)
			for i := 0; i < len(statements) && err == nil; i++ {
				_, err = db.ExecContext(ctx, statements[i])
			}
			return err
		}}, nil))
	}
	return all, err
}

func (m member) statements(files fs.FS, path string) (statements []string, err error) {
	file, err := fs.ReadFile(files, path)
	if err != nil {
		return nil, err
	}
	lines := slices.DeleteFunc(strings.Split(string(file), "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, "--") })
	for text := range strings.SplitSeq(strings.TrimSuffix(strings.Join(lines, "\n"), ";"), ";\n") {
		rendered, err := (&statement{member: m}).render(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		statements = append(statements, rendered...)
	}
	return statements, nil
}

// statement gives a template its functions, and notes what it has asked for.
type statement struct {
	member
	table, shardKey string
	both, hasEngine bool
}

func (s *statement) render(text string) ([]string, error) {
	parsed, err := template.New("statement").Parse(text)
	if err != nil {
		return nil, err
	}
	var local strings.Builder
	if err := parsed.Execute(&local, s); err != nil {
		return nil, err
	}
	switch {
	case s.table == "" && !strings.HasPrefix(text, "CREATE OR REPLACE VIEW "),
		strings.HasPrefix(text, "CREATE TABLE ") && (s.shardKey == "" || !s.hasEngine):
		return nil, fmt.Errorf("%.50q does not say what to do on a cluster", text)
	case s.Cluster != "" && s.shardKey != "":
		return []string{local.String(), "CREATE TABLE IF NOT EXISTS " + distributed(s.table, s.Cluster, s.shardKey)}, nil
	case s.Cluster != "" && s.both:
		return []string{local.String(), strings.Replace(local.String(), s.table+clickhouse.LocalSuffix, s.table, 1)}, nil
	default:
		return []string{local.String()}, nil
	}
}

// Local names the table that holds the rows.
func (s *statement) Local(table string) string {
	s.table = table
	if s.Cluster == "" {
		return table
	}
	return table + clickhouse.LocalSuffix
}

// Both has the statement run on the Distributed table too.
func (s *statement) Both(table string) string {
	s.both = true
	return s.Local(table)
}

// Sharded names a new table whose rows are dealt out by a key. Rows that replace each other must have the same.
func (s *statement) Sharded(table, key string) string {
	s.shardKey = key
	return s.Local(table)
}

// Whole names a new table that is small, and stays on the first shard.
func (s *statement) Whole(table string) string { return s.Sharded(table, "toUInt8(0)") }

// Engine names a replicated table in Keeper by the archive's id, so that servers
// need no macros and a database made anew meets nothing of the old one.
func (s *statement) Engine(name string, arguments ...string) string {
	s.hasEngine = true
	if s.replica != "" {
		name = "Replicated" + name
		arguments = slices.Insert(arguments, 0, fmt.Sprintf("'/wfarchive/%s/%d/%s', '%s'", s.ID, s.shard, s.table, s.replica))
	}
	if len(arguments) == 0 {
		return name
	}
	return name + "(" + strings.Join(arguments, ", ") + ")"
}

// distributed defines the table that stands for a local one on every shard.
func distributed(table, cluster, shardKey string) string {
	return fmt.Sprintf("%s AS %s ENGINE = Distributed('%s', currentDatabase(), '%[2]s', %[4]s)", table, table+clickhouse.LocalSuffix, cluster, shardKey)
}
