package archive

import (
	"io/fs"
	"regexp"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"wfarchive/schema"
)

func TestMigrationsForAReplica(t *testing.T) {
	files, err := member{layout: layout{ID: "ID", Cluster: "main"}, shard: 2, replica: "ch3:9000"}.migrations(fstest.MapFS{"1.sql": {Data: []byte(`
CREATE TABLE IF NOT EXISTS a (mid Int64, v UInt64) ENGINE = ReplacingMergeTree(v)
ORDER BY (mid);
CREATE TABLE IF NOT EXISTS b (mid Int64, last_mid Int64) ENGINE = MergeTree ORDER BY last_mid;
ALTER TABLE a ADD COLUMN IF NOT EXISTS c String;
ALTER TABLE a ADD INDEX IF NOT EXISTS i c TYPE minmax;
CREATE OR REPLACE VIEW w AS SELECT * FROM a;`)}})
	require.NoError(t, err)
	text, err := fs.ReadFile(files, "1.sql")
	require.NoError(t, err)
	require.Equal(t, `
CREATE TABLE IF NOT EXISTS a_local (mid Int64, v UInt64) ENGINE = ReplicatedReplacingMergeTree('/wfarchive/ID/2/a', 'ch3:9000', v)
ORDER BY (mid);
CREATE TABLE IF NOT EXISTS a AS a_local ENGINE = Distributed('main', currentDatabase(), 'a_local', intHash64(mid));
CREATE TABLE IF NOT EXISTS b_local (mid Int64, last_mid Int64) ENGINE = ReplicatedMergeTree('/wfarchive/ID/2/b', 'ch3:9000') ORDER BY last_mid;
CREATE TABLE IF NOT EXISTS b AS b_local ENGINE = Distributed('main', currentDatabase(), 'b_local', toUInt8(0));
ALTER TABLE a_local ADD COLUMN IF NOT EXISTS c String;
ALTER TABLE a ADD COLUMN IF NOT EXISTS c String;
ALTER TABLE a_local ADD INDEX IF NOT EXISTS i c TYPE minmax;
CREATE OR REPLACE VIEW w AS SELECT * FROM a;`, string(text))
}

// A statement of any other form would run unchanged on each server of a cluster.
func TestEveryMigrationCanBeDistributed(t *testing.T) {
	harmless := regexp.MustCompile(`(?ms)^--.*?$|^CREATE (OR REPLACE VIEW|VIEW IF NOT EXISTS) .*?;$|^DROP TABLE IF EXISTS \w+;$`)
	names, err := fs.Glob(schema.Migrations, "migrations/*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		text, err := schema.Migrations.ReadFile(name)
		require.NoError(t, err)
		require.Regexp(t, `^\s*$`, harmless.ReplaceAllString(tableStatement.ReplaceAllString(string(text), ""), ""), name)
	}
}
