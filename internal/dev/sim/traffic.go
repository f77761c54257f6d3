package sim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"wfarchive/schema/wildfire"
)

// Shape is the mix of conversations in a workload.
type Shape int

// In every shape activity is skewed, 5% of messages are images and 1% are later recalled.
const (
	// Reference is 60% private messages and 40% in groups of 5 to 200: about 14 deliveries a message.
	Reference Shape = iota
	PrivateOnly
	GroupsOf1000
)

// Workload is seeded chat traffic. The zero value is the reference workload, flat out.
type Workload struct {
	Shape Shape
	Seed  uint64
	// Users is the size of the site, 2,000 by default. No group is larger than that.
	Users int
	// Texts replaces the generated text.
	Texts []string
	// Varied gives one message in five any of AllKinds.
	Varied bool
	// Rows ends the workload at the first message that reaches this many source rows.
	// With none, Run goes on until its context ends.
	Rows int64

	// RowsPerSecond paces Run.
	RowsPerSecond int
	// Connections is how many statements are in flight, 4 by default.
	Connections int
	// OnCommit hears of each message of Run once all its rows are committed. Calls are concurrent.
	OnCommit func(Commit)
}

// Commit says when a message became complete in the source, and where its sender sees it.
type Commit struct {
	Mid          int64
	Sender       string
	Conversation Conversation
	At           time.Time
}

func (w Workload) connections() int { return cmp.Or(w.Connections, 4) }

// UserID names a workload's i-th user; low numbers are the busiest. Like Wildfire's own ids,
// they look random.
func UserID(i int) string { return scrambledID(i, 0) }

func scrambledID(i, family int) string {
	const lowest, count, stride = 78_364_164_096, 35 * 78_364_164_096, 1_695_102_547_531 // Eight digits in base 36.
	return strconv.FormatInt(lowest+(int64(i+1)*stride+int64(family)*count/7)%count, 36)
}

// siteFounded is when the workloads' users joined their groups, before any history.
var siteFounded = time.Date(2018, time.January, 2, 0, 0, 0, 0, time.UTC)

// traffic draws a workload's messages. It is not safe for concurrent use.
type traffic struct {
	rand   *rand.Rand
	w      Workload
	upload Upload
	users  []string
	groups []trafficGroup
}

type trafficGroup struct {
	id      string
	members []string
}

// newTraffic creates the site's groups. They do not depend on the seed, so runs with different
// seeds add to the same conversations.
func (s *Sim) newTraffic(w Workload) *traffic {
	t := &traffic{rand: rand.New(rand.NewPCG(w.Seed, 1)), w: w, upload: s.opts.Upload, users: make([]string, cmp.Or(w.Users, 2000))}
	for i := range t.users {
		t.users[i] = UserID(i)
	}
	s.listUsers(t.users)
	site := rand.New(rand.NewPCG(0, 2))
	for i, size := range groupSizes(w.Shape, len(t.users)) {
		g := trafficGroup{id: scrambledID(i, 1+int(w.Shape))}
		chosen := map[string]bool{}
		for len(g.members) < min(size, len(t.users)) {
			if user := pick(site, t.users); !chosen[user] {
				chosen[user], g.members = true, append(g.members, user)
			}
		}
		s.Join(g.id, siteFounded, g.members...)
		t.groups = append(t.groups, g)
	}
	return t
}

func groupSizes(shape Shape, users int) []int {
	var sizes []int
	switch shape {
	case Reference:
		for i := range max(users/10, 3) {
			// Golden-ratio steps spread sizes evenly over the busy and the quiet groups.
			_, u := math.Modf((float64(i) + 0.5) * math.Phi)
			sizes = append(sizes, 5+int(196*math.Pow(u, 6.4)))
		}
	case GroupsOf1000:
		for range max(users/200, 1) {
			sizes = append(sizes, 1000)
		}
	case PrivateOnly:
	}
	return sizes
}

// next returns a message, and whether it is to be recalled.
func (t *traffic) next() (m Message, recall bool) {
	r := t.rand
	if t.w.Shape == GroupsOf1000 || t.w.Shape == Reference && r.IntN(100) < 40 {
		g := t.groups[skewed(r, len(t.groups))]
		m = Message{From: g.members[skewed(r, len(g.members))], Type: wildfire.Group, Target: g.id}
	} else {
		// Each user has a dozen contacts, and either side may speak.
		user, contact := skewed(r, len(t.users)), skewed(r, 12)
		peer := (user + 1 + contact*contact*7%max(len(t.users)-1, 1)) % len(t.users)
		m = Message{From: t.users[user], Target: t.users[peer]}
		if r.IntN(2) == 0 {
			m.From, m.Target = m.Target, m.From
		}
	}
	m.Content = randomContent(r, t.upload, t.w.Texts)
	if t.w.Varied && r.IntN(5) == 0 {
		anyKind(r, t.upload, &m, pick(r, t.users))
	}
	return m, r.IntN(100) == 0
}

func randomContent(r *rand.Rand, upload Upload, texts []string) Content {
	switch {
	case r.IntN(100) < 5:
		thumbnail := make([]byte, 3<<10)
		for i := range thumbnail {
			thumbnail[i] = byte(r.Uint32())
		}
		url := fmt.Sprintf("https://media.example.com/image/%016x.jpg", r.Uint64())
		if upload != nil {
			url = upload(r, 1, "picture.png")
		}
		return Content{ContentType: imageType, Text: "[图片]", Binary: thumbnail, MediaType: 1, MediaURL: url}
	case len(texts) > 0:
		return Content{Text: pick(r, texts)}
	}
	return Content{Text: sentence(r)}
}
