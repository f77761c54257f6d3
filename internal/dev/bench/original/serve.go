package original

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/im"
	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

type page struct {
	Messages     []wire.Message `json:"messages"`
	HasMore      bool           `json:"hasMore"`
	NextStartMid int64          `json:"nextStartMid"`
}

// Handler answers fetches and searches, newest first, in the same JSON as ours.
func (t Tables) Handler(people *im.Client) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request rig.Request
		var reply page
		user, err := people.User(r.Context(), r.Header.Get("authCode"))
		if err == nil {
			err = json.NewDecoder(r.Body).Decode(&request)
		}
		if err == nil {
			reply, err = t.page(r.Context(), user, request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"code": 0, "message": "success", "data": reply}) // The client sees a cut reply.
	})
}

func (t Tables) page(ctx context.Context, user string, request rig.Request) (reply page, err error) {
	query := `SELECT mid, sender_id, conv_type, conv_target, conv_line, content_type, content_data, searchable_key, message_dt
		FROM message_archive WHERE user_id = ? AND conv_line = 0`
	args, limit := []any{user}, request.Limit
	where := func(condition string, values ...any) { query, args = query+" AND "+condition, append(args, values...) }
	if t.layout.prunes {
		where("user_hash = ?", wildfire.TimelineShard(user))
	}
	if request.ConvType != nil {
		where("conv_type = ? AND conv_target = ?", *request.ConvType, schema.ConversationOf(user, *request.ConvType, request.ConvTarget, 0).Target)
	}
	if request.StartMid > 0 {
		where("mid < ?", request.StartMid)
	}
	if request.Keyword != "" {
		where("searchable_key LIKE ?", "%"+request.Keyword+"%")
		limit = max(limit*3/2, 50)
	}
	err = t.Each(ctx, func(rows driver.Rows) (err error) {
		var (
			mid               uint64
			convType          uint8
			line, contentType uint32
			target, data      string
			sent              time.Time
		)
		body := new(schema.Body)
		if err := rows.Scan(&mid, &body.Sender, &convType, &target, &line, &contentType, &data, &body.SearchableKey, &sent); err != nil {
			return err
		}
		if reply.HasMore || !strings.Contains(strings.ToLower(body.SearchableKey), strings.ToLower(request.Keyword)) {
			return nil
		}
		body.Mid, body.ContentType = int64(mid), int32(contentType)
		body.Data, err = base64.StdEncoding.DecodeString(data)
		reply.Messages = append(reply.Messages, wire.NewMessage(schema.Conversation{Type: int32(convType), Target: target, Line: int32(line)}, body, user))
		reply.HasMore, reply.NextStartMid = len(reply.Messages) >= request.Limit, body.Mid
		return err
	}, query+" ORDER BY mid DESC LIMIT ?", append(args, limit)...)
	return reply, err
}
