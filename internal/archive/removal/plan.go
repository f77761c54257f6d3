package removal

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// list is one kind of a plan's rows.
type list string

// The rules, by user or conversation.
const (
	heldPeople list = "held people"
	heldConvs  list = "held conversations"
	readers    list = "readers"
	// The number is the mid below which all is due.
	erasures list = "erasures"
	cutoffs  list = "cutoffs"
	// The numbers are those of a conversation's rules.Endings.
	endedAts    list = "ended at"
	endedBelows list = "ended below"
	// The numbers are a rules.Held.
	sparingPeople list = "sparing people"
	sparingConvs  list = "sparing conversations"
	// By super group. The numbers are the edges of the mids that held members keep, or have spared.
	superGroups  list = "super groups"
	heldStays    list = "held stays"
	sparingStays list = "sparing stays"
)

// What follows from the rules. The number is a mid, and the name its sender, if known.
const (
	erasedMids list = "erased"
	keptMids   list = "kept"
	// The numbers are the one moment at which the message was spared.
	sparedMids    list = "spared"
	unfiledBodies list = "unfiled bodies"
	// For these three the number is the row's key.
	pendingRows  list = "pending rows"
	deadLetters  list = "dead letters"
	namedEntries list = "named entries"
)

type planRow struct {
	list    list
	name    string
	number  int64
	numbers []int64
}

// A cluster hands the lists to its shards as text.
var largeLists = clickhouse.Settings{
	"max_query_size": 256 << 20, "max_ast_elements": 0, "max_expanded_ast_elements": 1 << 30,
}

// plan is what some Removals take out of the stores. It lies in the table
// removal_plans, so the statements that go by it do not grow with the ledger.
//
// Say Ann is erased and Cy is held. Ann sent message 1 to Bob, and 2 to Cy. The lists are:
//
//	erasures     Ann    from the rules
//	held people  Cy     from the rules, as is readers
//	erased       1, 2   what Ann sent, so that the others' timeline rows follow
//	kept         2      a row of Cy's names it
//
// Body 1 goes, being erased and not kept. So do all rows of 1 and 2 but Cy's.
type plan struct {
	rules.Removals
	archive *archive.Archive
	id      string
	arrived arrived
	// wider, if set, is a plan with the same erasures and more, which saves this one a scan. This one must have no holds.
	wider *plan
	// filled names the lists that may have rows.
	filled map[list]bool
	// These are to be stored before what they came from goes.
	nameless []*schema.Entry
	notes    []archive.Note
	letters  []archive.DeadLetter
}

// arrived says which bodies have all their events: if complete, those up to a version and a time.
type arrived struct {
	complete bool
	version  uint64
	storedAt uint32
}

var allArrived = arrived{complete: true, version: math.MaxUint64, storedAt: math.MaxUint32}

func newPlan(a *archive.Archive, removals rules.Removals, arrived arrived) *plan {
	return &plan{Removals: removals, archive: a, id: rand.Text(), arrived: arrived, filled: map[list]bool{}}
}

// make stores the plan, and changes nothing else.
func (p *plan) make(ctx context.Context) error {
	if p.Horizon() == 0 {
		return nil
	}
	if err := p.storeRules(ctx); err != nil {
		return err
	}
	// Each step may ask for the lists of those before it.
	for _, step := range []func(context.Context) error{p.findErased, p.findKept, p.findKeptByChats, p.findSpared, p.findNames} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// storeRules also stores what is judged here, one by one, rather than by ClickHouse.
func (p *plan) storeRules(ctx context.Context) error {
	rows, err := p.judgeOneByOne(ctx)
	if err != nil {
		return err
	}
	stays, err := p.stayRows(ctx)
	if err != nil {
		return err
	}
	return p.store(ctx, slices.Concat(rows, p.holdRows(), p.dueRows(), stays))
}

func (p *plan) store(ctx context.Context, rows []planRow) error {
	for _, row := range rows {
		p.filled[row.list] = true
	}
	return clickhouse.Insert(ctx, p.archive, "removal_plans", rows,
		clickhouse.Col("plan", func(planRow) string { return p.id }),
		clickhouse.Col("list", func(r planRow) string { return string(r.list) }),
		clickhouse.Col("name", func(r planRow) string { return r.name }),
		clickhouse.Col("number", func(r planRow) int64 { return r.number }),
		clickhouse.Col("numbers", func(r planRow) []int64 { return r.numbers }))
}

func (p *plan) holdRows() (rows []planRow) {
	add := func(inForce, sparing list, name string, held rules.Held) {
		if held.InForce() {
			rows = append(rows, planRow{list: inForce, name: name})
		}
		if p.Spares(held) {
			rows = append(rows, planRow{list: sparing, name: name, numbers: held})
		}
	}
	for user, held := range p.People {
		add(heldPeople, sparingPeople, user, held)
	}
	for conv, held := range p.Convs {
		for _, name := range spellings(conv) {
			add(heldConvs, sparingConvs, name, held)
		}
	}
	for _, user := range p.Readers {
		rows = append(rows, planRow{list: readers, name: user})
	}
	return rows
}

// stayRows joins the stays in each super group, so its lists do not grow with the holds.
func (p *plan) stayRows(ctx context.Context) (rows []planRow, err error) {
	byGroup, err := p.archive.HeldStays(ctx, p.Policy, nil)
	add := func(l list, conv string, ranges []schema.MidRange) {
		row := planRow{list: l, name: conv}
		for _, mids := range ranges {
			row.numbers = append(row.numbers, mids.From-1, mids.To-1)
		}
		if len(ranges) > 0 {
			rows = append(rows, row)
		}
	}
	for conv, stays := range byGroup {
		held, spared := p.KeptByStays(conv, stays)
		rows = append(rows, planRow{list: superGroups, name: conv})
		add(heldStays, conv, held)
		add(sparingStays, conv, spared)
	}
	return rows, err
}

func (p *plan) dueRows() (rows []planRow) {
	for user, made := range p.Erasures {
		row := planRow{list: erasures, name: user}
		for _, erasure := range made {
			row.number = max(row.number, erasure.Below)
		}
		rows = append(rows, row)
	}
	general := p.Endings("")
	for conv, cutoff := range p.Cutoffs() {
		if conv == "" {
			continue
		}
		endings := p.Endings(conv)
		for _, name := range spellings(conv) {
			rows = append(rows, planRow{list: cutoffs, name: name, number: cutoff})
			if !slices.Equal(endings, general) {
				ats, belows := unzip(endings)
				rows = append(rows, planRow{list: endedAts, name: name, numbers: ats}, planRow{list: endedBelows, name: name, numbers: belows})
			}
		}
	}
	return rows
}

func unzip(endings []rules.Ending) (ats, belows []int64) {
	for _, ending := range endings {
		ats = append(ats, ending.At)
		belows = append(belows, ending.Below)
	}
	return ats, belows
}

// spellings adds a private chat as its second user's timeline names it.
func spellings(conv string) []string {
	if a, b, isChat := schema.ChatUsers(conv); isChat && a != b {
		return []string{conv, "0:" + b + "|" + a}
	}
	return []string{conv}
}

// fill adds to some lists the rows of a query for list, name, number and numbers.
func (p *plan) fill(ctx context.Context, query string, lists ...list) error {
	for _, l := range lists {
		p.filled[l] = true
	}
	return p.archive.Exec(ctx, "INSERT INTO removal_plans (plan, list, name, number, numbers) SELECT DISTINCT '"+p.id+"', * FROM ("+query+")")
}

// findErased lists what erased people sent: as kept, if they or its conversation are held.
func (p *plan) findErased(ctx context.Context) error {
	if len(p.Erasures) == 0 {
		return nil
	}
	if p.wider != nil {
		return p.fill(ctx, fmt.Sprintf("SELECT '%s', sender, mid, [] FROM (SELECT name AS sender, number AS mid %s UNION ALL SELECT name, number %s) WHERE %s",
			erasedMids, p.wider.from(erasedMids), p.wider.from(keptMids), p.erased(ofBodies)), erasedMids)
	}
	lists := []list{erasedMids}
	if len(p.Holds) > 0 {
		lists = append(lists, keptMids)
	}
	return p.fill(ctx, fmt.Sprintf("SELECT if(%s, '%s', '%s') AS list, sender, mid, [] FROM bodies WHERE %s AND (conv != 0 OR list = '%[2]s')",
		p.held(ofBodies), keptMids, erasedMids, p.erased(ofBodies)), lists...)
}

// findKept lists the due messages that a held person sent, or that a held timeline row names.
func (p *plan) findKept(ctx context.Context) error {
	if len(p.Holds) == 0 || len(p.Readers) == 0 {
		return nil
	}
	heldRows := allOf(p.named("user_id", readers), anyOf(p.named("user_id", heldPeople), allOf("conv_type = 0", p.named(ofRows.conv, heldConvs))))
	heldRows = anyOf(heldRows, p.inStays(heldStays))
	var queries []string
	if len(p.Erasures) > 0 {
		queries = append(queries, fmt.Sprintf("SELECT mid FROM timelines PREWHERE %s WHERE %s", p.followsSender(), heldRows))
	}
	if horizon := p.RetentionHorizon(); horizon > 0 {
		queries = append(queries, fmt.Sprintf("SELECT mid FROM bodies WHERE mid < %d AND (%s OR %s != 0) AND (%s OR mid GLOBAL IN (SELECT mid FROM timelines WHERE %s AND mid < %[1]d))",
			horizon, p.pastPeriod(ofBodies), p.endedAt(ofBodies), p.named("sender", heldPeople), heldRows))
	}
	return p.fill(ctx, fmt.Sprintf("SELECT '%s', '', mid, [] FROM (%s)", keptMids, strings.Join(queries, " UNION ALL ")), keptMids)
}

// findKeptByChats lists the multicasts and robots' replies that some chat still shows.
func (p *plan) findKeptByChats(ctx context.Context) error {
	horizon := p.RetentionHorizon()
	if !p.ChatSingled || horizon == 0 {
		return nil
	}
	due := fmt.Sprintf("SELECT mid FROM bodies WHERE mid < %d AND conv != 0 AND %s AND (%s OR %s != 0)",
		horizon, followsRows, p.pastPeriod(ofBodies), p.endedAt(ofBodies))
	return p.fill(ctx, fmt.Sprintf("SELECT '%s', '', mid, [] FROM timelines WHERE conv_type = 0 AND mid < %d AND mid GLOBAL IN (%s) AND NOT %s",
		keptMids, horizon, due, p.rows()), keptMids)
}

// findSpared is findKept for the moment at which a message's period was lengthened.
func (p *plan) findSpared(ctx context.Context) error {
	if !p.sparing() || !p.filled[readers] {
		return nil
	}
	ended := fmt.Sprintf("SELECT mid, sender, %s AS ended FROM bodies WHERE mid < %d AND conv != 0 AND NOT %s AND ended != 0",
		p.endedAt(ofBodies), p.RetentionHorizon(), p.pastPeriod(ofBodies))
	return p.fill(ctx, fmt.Sprintf(`SELECT '%s', '', mid, [ended] FROM (SELECT mid, ended FROM (%s) WHERE %s UNION ALL
		SELECT mid, ended FROM (SELECT mid, user_id, conv_type, conv_target FROM timelines WHERE %s AND mid < %d) AS delivered
		JOIN (SELECT DISTINCT mid, ended FROM (%[2]s)) AS sent USING mid WHERE %[6]s OR conv_type = 0 AND %[7]s OR %[8]s)`,
		sparedMids, ended, p.heldAt("sender", sparingPeople, "ended"), anyOf(p.named("user_id", readers), p.inStays(sparingStays)), p.RetentionHorizon(),
		p.heldAt("user_id", sparingPeople, "ended"), p.heldAt(ofRows.conv, sparingConvs, "ended"), p.inStays(sparingStays)), sparedMids)
}

// drop may be called once no rewrite goes by the plan. If it fails, the table's TTL does the work.
func (p *plan) drop(ctx context.Context) {
	if len(p.filled) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = p.archive.Mutate(ctx, "removal_plans", "DROP PARTITION '"+p.id+"'")
}
