package web_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/web"
)

func TestRolesAndTheAuditLog(t *testing.T) {
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	defer store.Close()
	acts := 0
	s := serve(t, web.Options{
		Record: auditlog.Requests(store), AdminToken: "root",
		AdminTokens: []string{"olga:operator:o:1", " 安娜 : Auditor : a1 ", "both:operator:b1", "both:auditor:b1", ""},
	}, func(app *web.App) {
		act := func(c *fiber.Ctx) error { acts++; return web.Reply(c, web.Caller(c)) }
		app.Admin.Post("/change", act)
		app.Audit.Get("/read", act)
	})
	ask := func(token, method, path, body string) int {
		status, _, _ := s.do(method, path, body, "Authorization", "Bearer "+token)
		return status
	}
	for _, c := range []struct {
		token              string
		poll, change, read int
	}{{"root", 200, 200, 200}, {"o:1", 200, 200, 403}, {"a1", 403, 403, 200}, {"b1", 200, 200, 200}, {"olga", 401, 401, 401}} {
		require.Equal(t, c.poll, ask(c.token, "GET", "/api/admin/secret", ""), c.token)
		require.Equal(t, c.change, ask(c.token, "POST", "/api/admin/change", "\uFEFF"+`{"user": 476630640230432769, "Words": "abc"}`), c.token)
		require.Equal(t, c.read, ask(c.token, "GET", "/API/Audit/read", ""), c.token)
	}
	require.Equal(t, 400, ask("root", "POST", "/api/admin/change", "user=unlogged"))
	require.Equal(t, 400, ask("root", "POST", "/api/admin/change?group=ignored", "{}"))
	require.Equal(t, 400, ask("root", "GET", "/api/audit/read?words=unhashed", ""))
	for _, twice := range []string{`{"user":"alice","user":null}`, `{"user":"alice","n":[{}],"Uſer":null}`} {
		require.Equal(t, 400, ask("root", "POST", "/api/admin/change", twice))
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = fmt.Fprintf(packer, `{"user":"%s"}`, bytes.Repeat([]byte("x"), web.MaxBody))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	status, _, _ := s.do("POST", "/api/admin/change", packed.String(), "Authorization", "Bearer root", "Content-Encoding", "gzip")
	require.Equal(t, 400, status)

	var logged []string
	for filter := (auditlog.Filter{Limit: 4}); ; {
		page, err := auditlog.Read(t.Context(), store, filter)
		require.NoError(t, err)
		for _, e := range page.Entries {
			logged = append(logged, fmt.Sprintf("%s %s %s", e.Actor, e.Action, e.Detail))
		}
		if filter.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	const read = " GET /API/Audit/read {}"
	const change = ` POST /api/admin/change {"Words":"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad","user":476630640230432769}`
	require.Equal(t, []string{"both" + read, "both" + change, "安娜" + read, "olga" + change, "admin" + read, "admin" + change}, logged)

	require.NoError(t, store.Exec(t.Context(), "DROP TABLE audit_log"))
	require.Equal(t, 503, ask("root", "POST", "/api/admin/change", ""))
	require.Equal(t, 503, ask("root", "GET", "/api/audit/read", ""))
	require.Equal(t, 200, ask("root", "GET", "/api/admin/secret", ""))
	require.Equal(t, len(logged), acts)
}

func TestBadTokensAreRefusedUnquoted(t *testing.T) {
	for _, entry := range []string{"s3cret", "ann:s3cret", "ann:s3cret:auditor", ":auditor:s3cret", "s3cret:auditor:", "ann:auditor:shared-s3cret",
		"ann:auditor:s3cret cy:auditor:s3cret2"} {
		_, err := web.New(t.Context(), web.Options{Listen: "127.0.0.1:0", AdminTokens: []string{"bob:operator:shared-s3cret", entry}})
		require.ErrorContains(t, err, "entry 2 of admin_tokens")
		require.NotContains(t, err.Error(), "s3cret")
	}
}
