package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
)

var releasedUsers = []string{"alice", "bob", "carol", "dave", "erin", "frank", "mallory", "mona", "nick"}

// shown holds lists of JSON objects by the kind of reply, and then by the question.
type shown map[string]map[string][]any

func (all shown) add(kind, question string, items []any) {
	if all[kind] == nil {
		all[kind] = map[string][]any{}
	}
	all[kind][question] = append([]any{}, items...)
}

// awaitShownAsReleased waits, because a sink stores and judges in its own time.
func (s *site) awaitShownAsReleased(node rig.Node, store string) {
	s.t.Helper()
	var want shown
	s.decode(readReleased(s.t, "shown", store+".json"), &want)
	want = want.withCSVApart()
	s.eventually(func() error { return s.shown(node).withCSVApart().differenceFrom(want) })
}

// withCSVApart makes the CSV a kind of its own, since its columns are not the fields of the JSON lines.
func (all shown) withCSVApart() shown {
	all.add("csv", "", all["export"]["csv"])
	delete(all["export"], "csv")
	return all
}

// growingKinds gain entries when a store is opened. Those that were there must stay.
var growingKinds = []string{"ledger", "audit log"}

// differenceFrom leaves out the fields that the release did not have.
func (all shown) differenceFrom(released shown) error {
	for kind, replies := range released {
		fields := map[string]bool{}
		for _, reply := range replies {
			eachField(reply, "", func(_ map[string]any, _, path string) { fields[path] = true })
		}
		for question, want := range replies {
			got := all[kind][question]
			eachField(got, "", func(object map[string]any, name, path string) {
				if !fields[path] {
					delete(object, name)
				}
			})
			if slices.Contains(growingKinds, kind) {
				got = slices.DeleteFunc(got, func(entry any) bool {
					return !slices.ContainsFunc(want, func(old any) bool { return assert.ObjectsAreEqual(old, entry) })
				})
			}
			if !assert.ObjectsAreEqual(want, got) {
				return fmt.Errorf("%s, %s:\nreleased: %v\nnow:      %v", kind, question, want, got)
			}
		}
	}
	return nil
}

func eachField(value any, path string, visit func(object map[string]any, name, path string)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachField(item, path, visit)
		}
	case map[string]any:
		for name, field := range maps.Clone(value) {
			visit(value, name, path+"."+name)
			eachField(field, path+"."+name, visit)
		}
	}
}

// shown asks for all that users and auditors can see.
func (s *site) shown(node rig.Node) shown {
	s.t.Helper()
	all := shown{}
	for _, user := range releasedUsers {
		ask := func(list, path, fields string) {
			all.add("user's "+list, user+" "+path+" "+fields, s.listIn(s.askAs(user, node, path, `{"limit":100`+fields+`}`), list))
		}
		ask("messages", "/api/messages/fetch", "")
		ask("messages", "/api/messages/fetch", `,"convType":2,"convTarget":"lobby"`)
		ask("messages", "/api/messages/search", `,"keyword":"PLAN"`)
		ask("messages", "/api/group-messages/fetch", `,"convTarget":"hall"`)
		ask("conversations", "/api/conversations/list", "")
	}
	audit := func(path, body string) []byte {
		status, reply := s.post(node, "/api/audit/"+path, adminToken, body)
		require.Equal(s.t, http.StatusOK, status, "%s", reply)
		return reply
	}
	filters := []string{``, `,"words":"plan"`, `,"words":"合同"`, `,"words":"同"`, `,"flagged":true`, `,"chat":"alice,bob"`, `,"group":"team"`}
	for _, user := range releasedUsers {
		filters = append(filters, `,"user":"`+user+`"`)
	}
	for _, filter := range filters {
		all.add("auditor's search", filter, s.listIn(audit("search", `{"limit":500`+filter+`}`), "messages"))
	}
	all.add("export", "jsonl", s.jsonLines(s.exportedFile(audit("export", `{"format":"jsonl"}`), "*.jsonl")))
	all.add("export", "csv", s.csvRows(s.exportedFile(audit("export", `{"format":"csv"}`), "*.csv")))
	all.add("audit log", "", s.listIn(audit("log", `{"limit":500,"actor":"root"}`), "entries"))
	all.add("dead letters", "", s.jsonLines([]byte(s.run(0, "dlq", "list", "--json").Stdout)))
	var ledger []any
	s.decode([]byte(s.run(0, "ledger", "--json").Stdout), &ledger)
	all.add("ledger", "", ledger)
	return all
}

func (s *site) askAs(user string, node rig.Node, path, body string) []byte {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, node.URL()+path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Authcode", s.im.AuthCode(user))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, response.StatusCode, "%s", reply)
	return reply
}

// decode keeps all the digits of a mid.
func (s *site) decode(text []byte, into any) {
	s.t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(s.t, decoder.Decode(into), "%s", text)
}

func (s *site) listIn(reply []byte, name string) []any {
	s.t.Helper()
	var envelope struct{ Data map[string]any }
	s.decode(reply, &envelope)
	list, _ := envelope.Data[name].([]any)
	return list
}

// exportedFile returns the file of messages, which is the largest.
func (s *site) exportedFile(download []byte, pattern string) (largest []byte) {
	s.t.Helper()
	files, err := zip.NewReader(bytes.NewReader(download), int64(len(download)))
	require.NoError(s.t, err)
	names, err := fs.Glob(files, pattern)
	require.NoError(s.t, err)
	for _, name := range names {
		content, err := fs.ReadFile(files, name)
		require.NoError(s.t, err)
		if len(content) > len(largest) {
			largest = content
		}
	}
	return largest
}

func (s *site) jsonLines(text []byte) (items []any) {
	s.t.Helper()
	for line := range bytes.Lines(text) {
		var item any
		s.decode(line, &item)
		items = append(items, item)
	}
	return items
}

func (s *site) csvRows(text []byte) (items []any) {
	s.t.Helper()
	rows, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))).ReadAll()
	require.NoError(s.t, err)
	for i := 1; i < len(rows); i++ {
		item := map[string]any{}
		for column, name := range rows[0] {
			item[name] = rows[i][column]
		}
		items = append(items, item)
	}
	return items
}
