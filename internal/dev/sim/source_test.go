package sim

import (
	"database/sql"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema/wildfire"
)

func onBothSources(t *testing.T, test func(t *testing.T, sourceURL string)) {
	t.Run("mysql", func(t *testing.T) { test(t, testenv.MySQL(t)) })
	t.Run("mongo", func(t *testing.T) { test(t, testenv.Mongo(t)) })
}

func open(t *testing.T, sourceURL string, opts Options) *Sim {
	s, err := Open(t.Context(), sourceURL, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func openLazily(t *testing.T, sourceURL string) *Sim {
	return open(t, sourceURL, Options{LazyTables: true})
}

func mustSend(t *testing.T, s *Sim, m Message) int64 {
	t.Helper()
	mid, err := s.Send(t.Context(), m)
	require.NoError(t, err)
	return mid
}

func parseURL(t *testing.T, raw string) *url.URL {
	u, err := url.Parse(raw)
	require.NoError(t, err)
	return u
}

func dialMongo(t *testing.T, sourceURL string) *mongo.Database {
	client, err := mongo.Connect(options.Client().ApplyURI(sourceURL))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	return client.Database(parseURL(t, sourceURL).Path[1:])
}

// stored is a row of any table, read back with the plain driver.
type stored struct {
	Table  string
	Mid    int64  `bson:"_mid"`
	Seq    int64  `bson:"_seq"`
	User   string `bson:"_uid"`
	Target string `bson:"_target"`
	Data   []byte `bson:"_data"`
}

// dump reads every table of a family, each in insertion order.
func dump(t *testing.T, sourceURL string, kind store.Kind) []stored {
	if store.IsMongo(sourceURL) {
		return dumpMongo(t, dialMongo(t, sourceURL), kind)
	}
	columns := map[store.Kind]string{
		store.Bodies: "_mid,0,'',_target,_data", store.UserRows: "_mid,_seq,_uid,_target,NULL", store.GroupRows: "_mid,_seq,'',_gid,NULL",
	}
	db := testenv.OpenMySQL(t, sourceURL)
	var tables sql.NullString
	require.NoError(t, db.QueryRow("SELECT /*+ SET_VAR(group_concat_max_len=65536) */ GROUP_CONCAT(table_name) "+
		"FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE ?", kind+"%").Scan(&tables))
	var all []stored
	for table := range strings.FieldsSeq(strings.ReplaceAll(tables.String, ",", " ")) {
		rows, err := db.Query("SELECT " + columns[kind] + " FROM " + table + " USE INDEX (PRIMARY)")
		require.NoError(t, err)
		for rows.Next() {
			r := stored{Table: table}
			require.NoError(t, rows.Scan(&r.Mid, &r.Seq, &r.User, &r.Target, &r.Data))
			all = append(all, r)
		}
		require.NoError(t, rows.Err())
	}
	return all
}

func dumpMongo(t *testing.T, db *mongo.Database, kind store.Kind) []stored {
	var all []stored
	for _, table := range store.Tables(kind) {
		withMid := bson.A{bson.M{"$set": bson.M{"_mid": bson.M{"$ifNull": bson.A{"$_mid", "$_id"}}, "table": table.String()}}}
		cursor, err := db.Collection(table.String()).Aggregate(t.Context(), withMid)
		require.NoError(t, err)
		var docs []stored
		require.NoError(t, cursor.All(t.Context(), &docs))
		all = append(all, docs...)
	}
	return all
}

func decode(t *testing.T, data []byte) *wildfire.MessageContent {
	var content wildfire.MessageContent
	require.NoError(t, content.UnmarshalVT(data))
	return &content
}

// requireRecordMatchesSource checks that the source holds each recorded, unpurged user row once
// and no other, and the recorded payload as each body's last version.
func requireRecordMatchesSource(t *testing.T, s *Sim, sourceURL string) {
	type key struct {
		user     string
		mid, seq int64
	}
	surplus := map[key]int{}
	for _, r := range dump(t, sourceURL, store.UserRows) {
		surplus[key{r.User, r.Mid, r.Seq}]++
	}
	require.NotEmpty(t, surplus)
	for user, timeline := range s.timelines {
		for _, d := range timeline {
			if !d.purged {
				surplus[key{user, d.row.Mid, d.row.Seq}]--
			}
		}
	}
	for row, n := range surplus {
		require.Zero(t, n, "copies of %v in the source, less those recorded", row)
	}

	bodies := map[int64][]byte{}
	for _, r := range dump(t, sourceURL, store.Bodies) {
		require.Contains(t, s.messages, r.Mid)
		bodies[r.Mid] = r.Data
	}
	for mid, e := range s.messages {
		data, present := bodies[mid]
		require.Equal(t, e.hasBody && !e.purged, present, "body %d", mid)
		if present && e.Overtaken != OriginalLandsLast {
			require.Equal(t, s.body(e, e.payload).Data, data, "body %d", mid)
		}
	}
}
