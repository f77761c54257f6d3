package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
)

func TestEveryAdminRouteFitsItsDescription(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, testenv.MySQL(t), sim.Options{}, "BACKUP_URL", "file://"+t.TempDir()), t.Context()
	hello := s.say("alice", "bob", "hello")
	s.load(20, 100)
	node := s.start("run")
	s.awaitCaughtUp()
	require.NoError(t, s.sim.Purge(ctx, sim.Purge{Before: time.Now().AddDate(-1, 0, 0), Limit: 1}))
	s.awaitJudged()
	release := s.release("1y")
	s.run(0, "verify")
	s.run(0, "backup")
	s.exec("INSERT INTO dead_letters (id, value, error) VALUES ('a/0/1', 'not a batch', 'unreadable'), ('a/0/2', 'nor this', 'unreadable')")
	description, err := node.Get(ctx, "/api/openapi.json", "")
	require.NoError(t, err)
	spec, err := openapi3.NewLoader().LoadFromData(description)
	require.NoError(t, err)

	fits := func(content openapi3.Content, text []byte) {
		var value any
		require.NoError(t, json.Unmarshal(text, &value))
		require.NoError(t, content["application/json"].Schema.Value.VisitJSON(value), "%s", text)
	}
	for _, call := range []struct{ path, body string }{
		{"/api/admin/dead-letters/retry", `{"ids": []}`},
		{"/api/admin/dead-letters/drop", `{"ids": ["a/0/2"]}`},
		{"/api/admin/tasks/verify", `{"from": "2020-01-01T00:00:00Z", "repair": true}`},
		{"/api/admin/tasks/check", `{}`},
		{"/api/admin/tasks/backup", `{}`},
		{"/api/admin/tasks/purge-preview", `{"before": "2020-01-01T00:00:00Z"}`},
		{"/api/admin/deletes/reject", `{"id": "` + s.purges()[0].ID + `", "reason": "not ours"}`},
		{"/api/admin/deletes/accept", `{"id": "` + s.purges()[0].ID + `", "before": "2999-01-01T00:00:00Z"}`},
		{"/api/admin/hide", fmt.Sprintf(`{"mid": "%d", "user": "bob"}`, hello)},
		{"/api/admin/revoke", `{"id": "` + release + `"}`},
		{"/api/admin/retention", `{"period": "7y", "yes": true}`},
		{"/api/admin/retention", `{"chat": "alice,bob", "period": "90d", "reason": "policy", "yes": true}`},
		{"/api/admin/retention/clear", `{"chat": "alice,bob"}`},
		{"/api/admin/people", `{"words": "alice"}`},
		{"/api/admin/holds", `{"user": "alice", "preview": true}`},
		{"/api/admin/holds", `{"user": "alice"}`},
		{"/api/admin/holds", `{"group": "id:team"}`},
		{"/api/admin/erase", `{"user": "alice"}`},
		{"/api/admin/holds/lift", `{"user": "alice", "yes": true}`},
	} {
		operation := spec.Paths.Value(call.path).Post
		fits(operation.RequestBody.Value.Content, []byte(call.body))
		status, reply := s.post(node, call.path, adminToken, call.body)
		require.Equal(t, http.StatusOK, status, "%s", reply)
		fits(operation.Responses.Status(status).Value.Content, reply)
		status, reply = s.post(node, call.path, adminToken, `{"unknown": 1}`)
		require.Equal(t, http.StatusBadRequest, status)
		fits(operation.Responses.Default().Value.Content, reply)
	}
	status, reply := s.post(node, "/api/admin/tasks/purge", adminToken, `{"before": "2020-01-01T00:00:00Z", "yes": true}`)
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, string(reply), `"reason":"lacks_settings","data":{"settings":["purge_url"]}`)
	for path, item := range spec.Paths.Map() {
		if item.Get != nil && strings.HasPrefix(path, "/api/admin/") {
			reply, err := node.Get(ctx, path, adminToken)
			require.NoError(t, err)
			require.NotContains(t, string(reply), `"data":[]`, "an empty list would check nothing")
			fits(item.Get.Responses.Status(http.StatusOK).Value.Content, reply)
		}
	}
}
