package auditor_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/conversation"
	"wfarchive/internal/wording"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// scene gathers the events of some messages from alice.
type scene struct{ schema.Batch }

const logged = 2 * schema.LastSavedVersion

func (s *scene) say(n int, text string) *schema.Body {
	b := body(n, "g", text)
	b.Version = logged + uint64(len(s.Bodies))
	s.Bodies = append(s.Bodies, b)
	return b
}

func (s *scene) send(n int, payload *wildfire.MessageContent) *schema.Body {
	b := s.say(n, "")
	b.ContentType = payload.Type
	b.Data, _ = payload.MarshalVT()
	return b
}

func (s *scene) edit(n int, text string, minute int) {
	s.say(n, text).EditedAt = began.Add(time.Duration(minute) * time.Minute).UnixMilli()
}

func (s *scene) deliver(b *schema.Body, contentType int32, users ...string) {
	for _, user := range users {
		row := &schema.Delivery{Mid: b.Mid, Version: logged, User: user, ContentType: contentType}
		row.ResolveBy(b)
		s.Deliveries = append(s.Deliveries, row)
	}
}

// told gives a message as the command line and the transcript do.
func told(m *auditor.Message) string {
	lines := []string{m.Where + " (" + strings.Join(m.Marks, "; ") + ")"}
	for _, v := range m.Earlier {
		lines = append(lines, v.Heading(m.Style(), false)+": "+v.Text)
	}
	if m.HasHistory() {
		return strings.Join(append(lines, m.Heading(m.Style(), true)+": "+m.Text), "\n")
	}
	return lines[0] + " " + m.Text
}

func TestMessagesTellWhoDidWhatToWhomAndWhen(t *testing.T) {
	t.Parallel()
	r, s := newReader(t), new(scene)
	digits := func(n int) []byte { return fmt.Append(nil, body(n, "", "").Mid) }

	s.say(1, "YES")
	s.edit(1, "NO", 1)
	s.edit(1, "YES", 2)

	multicast := s.say(2, "to many")
	multicast.ConvType, multicast.ConvTarget = wildfire.Private, "alice|alice"
	s.deliver(multicast, textType, "bob", "erin")

	directed := s.say(3, "to some")
	directed.Recipient = "bob"
	s.deliver(directed, textType, "alice", "bob", "erin")

	s.say(4, "rude")
	s.send(4, &wildfire.MessageContent{Type: wildfire.RecallType, Content: "admin", Data: digits(4)}).EditedAt = began.Add(time.Hour).UnixMilli()

	// Its placeholder was too large for the source, which left a delete and the recall's timeline rows.
	s.deliver(s.say(5, "long"), wildfire.RecallType, "alice")
	s.say(5, "").DeletedAt = began.UnixMilli()

	s.send(6, &wildfire.MessageContent{Type: wildfire.RecallType, Content: "admin", Data: []byte("77")})
	s.send(7, &wildfire.MessageContent{Type: 408, Data: []byte(`{"t":"Plan","p":"739184","pwd":"739184"}`)})
	s.say(8, "a bribe").MarkFiltered()
	s.say(9, "a bribe").MarkFiltered()
	s.say(9, "a ***")
	bodiless := body(10, "g", "")
	s.deliver(bodiless, textType, "bob")

	// So many edits are streamed. The image in a purge's delete ranks lowest, and is no step.
	answers := []string{"YES"}
	s.say(11, "YES")
	for minute := 1; minute < 30; minute++ {
		answers = append(answers, []string{"YES", "NO"}[minute%2])
		s.edit(11, answers[minute], minute)
	}
	s.say(11, "NO").Version = 12

	astray := s.say(12, "to a third")
	astray.ConvType, astray.ConvTarget, astray.Recipient = wildfire.Private, "alice|bob", "erin"
	s.deliver(astray, textType, "alice")

	require.NoError(t, r.Archive.Write(t.Context(), &s.Batch))
	write(t, r)
	page, err := r.Search(t.Context(), auditor.Search{OldestFirst: true})
	require.NoError(t, err)
	var got []string
	for _, m := range page.Messages[:9] {
		got = append(got, told(m))
	}
	assert.Equal(t, []string{
		"group g (edited)\nearlier: YES\nearlier, edited at 2025-03-01 00:01:00 UTC: NO\ncurrent, edited at 2025-03-01 00:02:00 UTC: YES",
		"multicast by alice (sent to bob, erin) to many",
		"group g (directed to bob, erin) to some",
		"group g (recalled by admin)\nearlier: rude\ncurrent, withdrawn at 2025-03-01 01:00:00 UTC: [admin recalled this message]",
		"group g (recalled) long",
		"group g () [admin recalled message 77]",
		"group g () [Meeting invitation] Plan",
		"group g (stopped by the word filter) a bribe",
		"group g (caught by the word filter)\nas sent, before the word filter: a bribe\ncurrent: a ***",
	}, got)
	assert.Equal(t, "chat alice,bob (directed to erin, who is not in this chat and did not get it) to a third", told(page.Messages[10]))
	assert.Equal(t, []int64{directed.Mid, multicast.Mid}, paged(t, r, auditor.Search{Query: auditor.Query{User: "erin", Direction: auditor.Received}}))
	recipients, err := r.Recipients(t.Context(), auditor.RecipientsOf{Mid: auditor.Mid(astray.Mid)})
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(recipients), "erin")
	assert.JSONEq(t, `{"t":"Plan","p":"","pwd":""}`, decoded(t, page.Messages[6].Payload.BinaryContent))

	page, err = r.Search(t.Context(), auditor.Search{Query: auditor.Query{Language: wording.Chinese}, OldestFirst: true})
	require.NoError(t, err)
	assert.Equal(t, "群组 g (已被 admin 撤回)\n较早版本: rude\n当前版本，撤回于 2025-03-01 01:00:00 UTC: [admin 撤回了这条消息]", told(page.Messages[3]))

	versions, err := r.Versions(t.Context(), auditor.VersionsOf{Mid: page.Messages[9].MidStr})
	require.NoError(t, err)
	assert.Equal(t, answers, textsOf(versions.Versions))

	for _, q := range []auditor.Query{{}, {User: "bob"}, {Name: conversation.Name{Group: "g"}}} {
		job, err := export.New(t.Context(), r, export.Request{Query: q})
		require.NoError(t, err)
		dir := t.TempDir()
		manifest, err := job.ToFolder(t.Context(), dir)
		require.NoError(t, err)
		assert.Equal(t, []auditor.Mid{auditor.Mid(bodiless.Mid)}, manifest.Bodiless)
		assert.Contains(t, strings.Join(manifest.Notes, ""), "no content")
		if q.User == "" {
			file, err := os.ReadFile(filepath.Join(dir, manifest.Files[0].Name))
			require.NoError(t, err)
			_, line, _ := strings.Cut(string(file), fmt.Sprintf(`{"mid":%d,`, page.Messages[9].Mid))
			var m auditor.Message
			require.NoError(t, json.NewDecoder(strings.NewReader("{"+line)).Decode(&m))
			assert.Equal(t, answers, textsOf(append(m.Earlier, m.Version)))
		}
	}
}

func textsOf(versions []auditor.Version) (texts []string) {
	for _, v := range versions {
		texts = append(texts, v.Text)
	}
	return texts
}

func decoded(t *testing.T, text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	require.NoError(t, err)
	return string(data)
}
