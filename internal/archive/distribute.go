package archive

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"testing/fstest"

	"wfarchive/internal/clickhouse"
)

const midShardKey = "intHash64(mid)"

var (
	tableStatement = regexp.MustCompile(`(?ms)^(CREATE TABLE IF NOT EXISTS|ALTER TABLE) (\w+)(.*?);[ \t]*$`)
	tableEngine    = regexp.MustCompile(`ENGINE = (\w*MergeTree)(?:\((.*?)\))?`)
	keyedByMid     = regexp.MustCompile(`ORDER BY [^\n]*\bmid\b`)
	columnChange   = regexp.MustCompile(`^\s*(ADD|DROP|MODIFY|RENAME) COLUMN`)
)

// member is one server's place in a cluster.
type member struct {
	layout
	shard int
	// replica is empty if the cluster has none.
	replica string
}

// migrations turns the plain migrations into this server's.
func (m member) migrations(plain fs.FS) (fs.FS, error) {
	files := fstest.MapFS{}
	names, err := fs.Glob(plain, "*.sql")
	for _, name := range names {
		text, err := fs.ReadFile(plain, name)
		if err != nil {
			return nil, err
		}
		files[name] = &fstest.MapFile{Data: []byte(tableStatement.ReplaceAllStringFunc(string(text), m.distribute))}
	}
	return files, err
}

// distribute applies a statement to the local table, and keeps a Distributed
// one in step under the usual name. Views need no change.
func (m member) distribute(statement string) string {
	parts := tableStatement.FindStringSubmatch(statement)
	verb, table, rest := parts[1], parts[2], parts[3]
	local := verb + " " + table + clickhouse.LocalSuffix + m.replicate(table, rest) + ";"
	switch {
	case columnChange.MatchString(rest):
		return local + "\n" + statement
	case verb == "ALTER TABLE":
		return local
	}
	// Rows that replace each other have the same mid, and so does everything
	// about one message. The small tables stay whole on the first shard.
	key := "toUInt8(0)"
	if keyedByMid.MatchString(rest) {
		key = midShardKey
	}
	return local + "\n" + verb + " " + distributed(table, m.Cluster, key) + ";"
}

// distributed defines the table that stands for a local one on every shard.
func distributed(table, cluster, shardKey string) string {
	return fmt.Sprintf("%s AS %s ENGINE = Distributed('%s', currentDatabase(), '%[2]s', %[4]s)", table, table+clickhouse.LocalSuffix, cluster, shardKey)
}

// replicate names the table in Keeper by the archive's id, so that servers need
// no macros and a database made anew meets nothing of the old one.
func (m member) replicate(table, definition string) string {
	if m.replica == "" {
		return definition
	}
	return tableEngine.ReplaceAllStringFunc(definition, func(engine string) string {
		parts := tableEngine.FindStringSubmatch(engine)
		arguments := fmt.Sprintf("'/wfarchive/%s/%d/%s', '%s', %s", m.ID, m.shard, table, m.replica, parts[2])
		return "ENGINE = Replicated" + parts[1] + "(" + strings.TrimSuffix(arguments, ", ") + ")"
	})
}
