package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema/wildfire"
)

var (
	beijing = time.FixedZone("", 8*60*60)
	march   = time.Date(2025, time.March, 15, 12, 0, 0, 0, beijing)
	hi      = Content{Text: "hi"}
)

func TestKnownVectors(t *testing.T) {
	onBothSources(t, func(t *testing.T, url string) {
		mustSend(t, openLazily(t, url), Message{From: "张三", Target: "userId1", Content: hi, At: march})
		newYear := Message{From: "polygenelubricants", Target: "a😀", Content: hi, At: time.Date(2026, 1, 1, 0, 30, 0, 0, beijing)}
		mustSend(t, openLazily(t, url), newYear)
		mustSend(t, open(t, url, Options{LazyTables: true, Zone: time.UTC, XOR: true}), newYear)

		plain := []byte{0x08, 0x01, 0x12, 0x02, 0x68, 0x69, 0x40, 0x03}
		masked := []byte{0xB5, 0xBC, 0xAF, 0xBF, 0xD5, 0xD4, 0xFD, 0xBE}
		require.ElementsMatch(t, []stored{
			{Table: "t_messages_2", Mid: 476630640230432769, Target: "userId1", Data: plain},
			{Table: "t_messages_12", Mid: 529452446515232769, Target: "a😀", Data: plain},
			{Table: "t_messages_11", Mid: 529452446515232769, Target: "a😀", Data: masked},
		}, dump(t, url, store.Bodies))

		placed := map[string]string{}
		for _, r := range dump(t, url, store.UserRows) {
			placed[r.User] = r.Table + " " + r.Target
		}
		require.Equal(t, map[string]string{
			"userId1":            "t_user_messages_85 userId1|张三",
			"张三":                 "t_user_messages_105 userId1|张三",
			"a😀":                 "t_user_messages_4 a😀|polygenelubricants",
			"polygenelubricants": "t_user_messages_0 a😀|polygenelubricants",
		}, placed)
	})
}

func TestRowTargets(t *testing.T) {
	for name, c := range map[string]struct {
		m         Message
		body, row string
	}{
		"multicast":       {Message{From: "a", To: []string{"b", "c"}}, "a", "a|a"},
		"robot reply":     {Message{From: "r", Target: "b", InChatWith: "a"}, "b|a", "b|a|r"},
		"one-sided":       {Message{From: "a", Target: "b", Era: OneSided}, "b", "b"},
		"no conversation": {Message{From: "a", Target: "b", Era: NoConversation}, "b", ""},
	} {
		s := newSim(Options{})
		e, rows, err := s.plan(c.m)
		require.NoError(t, err)
		require.Equal(t, c.body, s.body(e, e.payload).Target, name)
		require.Len(t, rows, 2, name)
		for _, row := range rows {
			require.Equal(t, c.row, row.(*store.UserRow).Target, name)
		}
	}
}

func TestMySQLTables(t *testing.T) {
	url := testenv.MySQL(t)
	s, db := open(t, url, Options{OldInstall: true, NoRemoteSearch: true}), testenv.OpenMySQL(t, url)
	ask := func(query string) (answer string) {
		require.NoError(t, db.QueryRow(query).Scan(&answer))
		return answer
	}
	require.Equal(t, "292", ask("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()"))
	for table, columns := range map[string]string{
		"t_messages_35":        "id,_mid,_from,_type,_target,_line,_data,_searchable_key,_dt,_content_type,_to",
		"t_user_messages_127":  "id,_mid,_uid,_seq,_dt,_line,_type,_target,_directing,_cont_type",
		"t_group_messages_127": "_mid,_sender,_gid,_line,_client_id,_seq,_persist_flag,_mentioned_type,_mentioned_targets,_to,_cont_type,_duration,_dt",
	} {
		require.Equal(t, columns, ask("SELECT GROUP_CONCAT(column_name ORDER BY ordinal_position) FROM information_schema.columns "+
			"WHERE table_schema = DATABASE() AND table_name = '"+table+"'"))
	}

	mid := mustSend(t, s, Message{From: "a", Target: "b", Content: hi, At: march.Add(900 * time.Millisecond), NeighbourTable: true})
	require.NoError(t, s.Edit(t.Context(), mid, Content{Text: "hello"}, Change{}))
	require.Equal(t, "2 bodies, 0 keys, 2025-03-15 12:00:00",
		ask("SELECT CONCAT(COUNT(*), ' bodies, ', COUNT(_searchable_key), ' keys, ', MAX(_dt)) FROM t_messages_1"))
	require.Equal(t, []Seen{{Mid: mid, Sender: "a", ContentType: 1, Text: "hello"}}, s.View("b")[Conversation{Target: "a"}])
}

func TestMongoDocuments(t *testing.T) {
	url := testenv.Mongo(t)
	variant := store.MongoOptions{BareBodies: true, Int64: true, MidIndexes: true, Replace: true, TTL: 100_000 * time.Hour}
	s, db := open(t, url, Options{LazyTables: true, Mongo: variant}), dialMongo(t, url)
	s.SetGroup("g", Group{Super: true})
	s.Join("g", siteFounded, "userId1", "b")
	mid := mustSend(t, s, Message{From: "userId1", Type: wildfire.Group, Target: "g", To: []string{"b"}, At: march})
	require.NoError(t, s.Edit(t.Context(), mid, hi, Change{}))
	require.Empty(t, s.View("b"), "a bare body names no recipient")
	mustSend(t, s, Message{From: "userId1", Target: "b", Line: 3})

	var body, row bson.M
	require.NoError(t, db.Collection("t_messages_2").FindOne(t.Context(), bson.M{"_id": mid}).Decode(&body))
	delete(body, "_data")
	require.Equal(t, bson.M{"_id": mid, "_from": "userId1", "_searchable_key": "hi", "_dt": bson.NewDateTimeFromTime(march)}, body)
	timeline := db.Collection("t_user_messages_85")
	require.NoError(t, timeline.FindOne(t.Context(), bson.M{}).Decode(&row))
	require.Equal(t, int64(3), row["_line"])
	indexes, err := timeline.Indexes().ListSpecifications(t.Context())
	require.NoError(t, err)
	require.Len(t, indexes, 3)
}
