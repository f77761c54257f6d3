package migrate

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"wfarchive/schema"
)

var members = map[string]member{
	"alone":   {},
	"shard":   {layout: layout{ID: "ID", Cluster: "main"}, shard: 2},
	"replica": {layout: layout{ID: "ID", Cluster: "main"}, shard: 2, replica: "ch3:9000"},
}

// The files hold the statements that the first release ran.
func TestReleasedMigrationsRunWhatTheyAlwaysDid(t *testing.T) {
	paths, err := fs.Glob(schema.Migrations, "migrations/*.sql")
	require.NoError(t, err)
	for name, m := range members {
		var released []string
		for i, path := range paths {
			statements, err := m.statements(schema.Migrations, path)
			require.NoError(t, err)
			if i < releasedVersion {
				released = append(released, statements...)
			}
		}
		want, err := os.ReadFile("testdata/" + name + ".sql")
		require.NoError(t, err)
		require.Equal(t, string(want), strings.Join(released, ";\n")+";\n", name)
	}
}

func TestAStatementMustSayWhatToDoOnACluster(t *testing.T) {
	for _, text := range []string{
		`CREATE TABLE a (n Int64) ENGINE = MergeTree ORDER BY n;`,
		`CREATE TABLE {{.Whole "a"}} (n Int64) ENGINE = MergeTree ORDER BY n;`,
		`CREATE TABLE {{.Local "a"}} (n Int64) ENGINE = {{.Engine "MergeTree"}} ORDER BY n;`,
		`ALTER TABLE a ADD COLUMN c String;`,
		`DROP TABLE a;`,
	} {
		_, err := member{}.statements(fstest.MapFS{"1.sql": {Data: []byte(text)}}, "1.sql")
		require.ErrorContains(t, err, "on a cluster", text)
	}
}
