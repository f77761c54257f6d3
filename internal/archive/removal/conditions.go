package removal

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
)

// This file words rules.Removals as conditions on a plan's lists. Subqueries say
// GLOBAL themselves: a cluster fails to add it to one that reads two tables.

// nothing is the condition that no row meets. A statement with it is not run.
const nothing = "false"

// columns says where a table keeps a row's person and conversation.
type columns struct{ person, conv string }

var (
	ofBodies = columns{"sender", archive.BodyConvName}
	ofRows   = columns{"user_id", "concat(toString(conv_type), ':', if(conv_type = 0, concat(user_id, '|'), ''), conv_target)"}
)

func anyOf(conditions ...string) string {
	conditions = slices.DeleteFunc(conditions, func(c string) bool { return c == nothing })
	if len(conditions) == 0 {
		return nothing
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

func allOf(conditions ...string) string {
	if slices.Contains(conditions, nothing) {
		return nothing
	}
	return "(" + strings.Join(conditions, " AND ") + ")"
}

func (p *plan) from(l list) string {
	return fmt.Sprintf("FROM removal_plans WHERE plan = '%s' AND list = '%s'", p.id, l)
}

func (p *plan) among(value, field string, l list) string {
	if !p.filled[l] {
		return nothing
	}
	return fmt.Sprintf("%s GLOBAL IN (SELECT %s %s)", value, field, p.from(l))
}

func (p *plan) named(value string, l list) string    { return p.among(value, "name", l) }
func (p *plan) numbered(value string, l list) string { return p.among(value, "number", l) }

// lookUp gives a field of the list's row with some name. It stands in for a join, which a mutation cannot have.
func (p *plan) lookUp(name string, l list, field, otherwise string) string {
	if !p.filled[l] {
		return otherwise
	}
	return fmt.Sprintf("transform(%s, (SELECT arraySort(groupArray(name)) %s), (SELECT arraySort((v, n) -> n, groupArray(%s), groupArray(name)) %[2]s), %[4]s)",
		name, p.from(l), field, otherwise)
}

// lookUpAll gives the row's numbers. They travel as text, since transform takes no arrays.
func (p *plan) lookUpAll(name string, l list, otherwise []int64) string {
	literal := "'" + clickhouse.Array(otherwise) + "'"
	return "CAST(" + p.lookUp(name, l, "toString(numbers)", literal) + ", 'Array(Int64)')"
}

func (p *plan) held(of columns) string {
	return anyOf(p.named(of.person, heldPeople), p.named(of.conv, heldConvs))
}

// heldAt holds where a name was under a hold at a moment, as in rules.Held.
func (p *plan) heldAt(name string, l list, moment string) string {
	if !p.filled[l] {
		return nothing
	}
	return fmt.Sprintf("arrayCount(edge -> edge < %s, %s) %% 2 = 1", moment, p.lookUpAll(name, l, nil))
}

// inStays holds for a super group's timeline row whose mid lies in the list's ranges.
func (p *plan) inStays(l list) string {
	return allOf("user_id = ''", p.heldAt(ofRows.conv, l, "mid"))
}

// erased holds where an erasure of the row's own person covers it.
func (p *plan) erased(of columns) string {
	return allOf(p.named(of.person, erasures), "mid < "+p.lookUp(of.person, erasures, "number", fmt.Sprintf("toInt64(%d)", math.MinInt64)))
}

// followsSender holds where an erasure has reached the message, in this plan or an earlier one.
func (p *plan) followsSender() string {
	if len(p.Erasures) == 0 {
		return nothing
	}
	return "mid GLOBAL IN (SELECT number " + p.from(erasedMids) + " UNION ALL SELECT mid FROM removal_notes WHERE erased_at != 0)"
}

func (p *plan) pastPeriod(of columns) string {
	return allOf("mid > 0", "mid < "+p.lookUp(of.conv, cutoffs, "number", fmt.Sprintf("toInt64(%d)", p.Cutoff(""))))
}

func (p *plan) anyEnded() bool { return p.filled[endedAts] || len(p.Endings("")) > 0 }

func (p *plan) sparing() bool {
	return p.anyEnded() && (p.filled[sparingPeople] || p.filled[sparingConvs])
}

// endedAt gives the moment of the Ending that counts for a row, or 0.
func (p *plan) endedAt(of columns) string {
	if !p.anyEnded() {
		return "0"
	}
	ats, belows := unzip(p.Endings(""))
	return fmt.Sprintf("arrayFirst((moment, below) -> mid > 0 AND mid < below, %s, %s)",
		p.lookUpAll(of.conv, endedAts, ats), p.lookUpAll(of.conv, endedBelows, belows))
}

// aged holds for what is past its period, or was when that ended and is not spared.
func (p *plan) aged(of columns, spared func(ended string) string) string {
	if p.RetentionHorizon() == 0 {
		return nothing
	}
	stillDue := nothing
	if ended := p.endedAt(of); p.anyEnded() {
		stillDue = allOf(ended+" != 0", "NOT "+anyOf(p.heldAt(of.conv, sparingConvs, ended), spared(ended)))
	}
	return allOf(fmt.Sprint("mid < ", p.RetentionHorizon()), anyOf(p.pastPeriod(of), stillDue))
}

// reach is a cheap condition that holds for all that is due.
func (p *plan) reach(of columns) string {
	old := nothing
	if horizon := p.RetentionHorizon(); horizon > 0 {
		old = fmt.Sprint("mid < ", horizon)
	}
	return anyOf(old, p.named(of.person, erasures), p.followsSender())
}

// bodies is Removals.Message. It goes by mid, as the row of a delete may have no sender.
func (p *plan) bodies() string {
	due := anyOf(p.followsSender(), p.aged(ofBodies, func(ended string) string {
		if !p.filled[sparedMids] {
			return nothing
		}
		return fmt.Sprintf("(mid, %s) GLOBAL IN (SELECT number, numbers[1] %s UNION ALL SELECT mid, spared_at FROM spared_notes)", ended, p.from(sparedMids))
	}))
	filed := allOf("conv != 0", due, "NOT "+anyOf(p.named(ofBodies.conv, heldConvs), p.numbered("mid", keptMids)), p.whole())
	return anyOf(filed, allOf("conv = 0", p.numbered("mid", unfiledBodies)))
}

// whole leaves out the bodies that a timeline row may keep of which the plan knows nothing.
func (p *plan) whole() string {
	rowsArrived := nothing
	if p.arrived.complete {
		rowsArrived = fmt.Sprintf("version <= %d AND stored_at <= %d", p.arrived.version, p.arrived.storedAt)
	}
	switch {
	case p.arrived == allArrived:
		return "true"
	case len(p.Readers) > 0:
		return rowsArrived
	case p.ChatSingled:
		return anyOf(rowsArrived, "NOT "+followsRows, p.followsSender())
	default:
		return "true"
	}
}

// followsRows is Removals.FollowsRows, for a body.
const followsRows = `(conv_type = 0 AND (countSubstrings(conv_target, '|') > 1 OR splitByChar('|', conv_target)[1] = splitByChar('|', conv_target)[2]))`

// rows is Removals.Row.
func (p *plan) rows() string {
	due := anyOf(p.erased(ofRows), p.followsSender(), p.aged(ofRows, func(ended string) string {
		return anyOf(p.heldAt("user_id", sparingPeople, ended), p.inStays(sparingStays))
	}))
	waits := nothing
	if !p.arrived.complete && p.sparing() {
		// Such a row may spare a body that is yet to come.
		waits = p.named("user_id", readers)
	}
	return allOf(due, "NOT "+anyOf(p.held(ofRows), p.inStays(heldStays), waits, p.membersUnknown()))
}

// membersUnknown holds for a super group's row that a stay may keep of which the plan knows nothing.
func (p *plan) membersUnknown() string {
	switch {
	case len(p.HeldPeople()) == 0:
		return nothing
	case !p.arrived.complete:
		return "user_id = ''"
	default:
		return allOf("user_id = ''", "NOT "+p.named(ofRows.conv, superGroups))
	}
}
