// Package sqltext tells from a statement's text what it does to some tables.
package sqltext

import (
	"slices"
	"strings"
)

// Scope tells the tables of interest from all others.
type Scope struct {
	Database  string
	FoldsCase bool
	// Tables holds their names in lower case, in the order in which a dropped database loses them.
	Tables []string
}

// IsDatabase compares as the server does.
func (s Scope) IsDatabase(name string) bool {
	return name == s.Database || s.FoldsCase && strings.EqualFold(name, s.Database)
}

// Captured returns the name under which the server keeps one of the tables, or "" for any other.
func (s Scope) Captured(database, table string) string {
	switch {
	case !s.IsDatabase(database) || !slices.Contains(s.Tables, strings.ToLower(table)):
		return ""
	case s.FoldsCase:
		return strings.ToLower(table)
	}
	return table
}

// Verb is what a logged statement does, to rows and transactions.
type Verb uint8

const (
	Defines Verb = iota // DDL, and everything else that writes no rows
	Writes
	Calls // a stored function that wrote rows
	Undecodable
	Begins
	Commits
	RollsBack
	SetsSavepoint
	RollsBackToSavepoint
	StartsXA
	EndsXA
	CommitsXA
	RollsBackXA
)

// Action is what a statement does to one captured table.
type Action uint8

const (
	Written Action = iota
	Emptied
	Filled
	Created
	// Dropped or renamed away.
	Removed
	// Its columns may be in another order.
	Reordered
	// It gains or loses system versioning, or gains a cascading foreign key.
	Untraceable
	// Its text may be in another character set.
	Converted
	// It is replaced by a copy of itself that lacks the rows below some key.
	Trimmed
)

// TrimmedPrefix begins the name of such a copy. The key follows, and then an underscore.
const TrimmedPrefix = "wfarchive_purge_from_"

// Effect is an action on one table.
type Effect struct {
	Action Action
	Table  string
	// A created table has these columns, or those of another captured table.
	Columns []string
	Like    string
	// CREATE TABLE IF NOT EXISTS is logged even if it did nothing.
	Maybe bool
	// Below is the lowest key that a trimmed table keeps.
	Below int64
}

type objectName struct{ database, name string }

// Statement is what Parse finds.
type Statement struct {
	Verb Verb
	// A savepoint or an XA transaction.
	Name    string
	Effects []Effect
	// The other tables written and the functions called, which may write captured tables in turn.
	reaches map[objectName]bool
}

type parser struct {
	lexer
	scope           Scope
	defaultDatabase string
	result          Statement
}

// Parse takes a statement with its default database and its sql_mode.
func (s Scope) Parse(text, database string, mode uint64) Statement {
	p := &parser{lexer: newLexer(text, mode), scope: s, defaultDatabase: database}
	// MariaDB logs SET STATEMENT ... FOR and ANALYZE with the statement that they wrap.
	if p.accept("SET") && p.accept("STATEMENT") && p.seek("FOR") {
		p.advance()
	}
	if p.is("WITH", "ANALYZE") {
		p.seek("INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT")
	}
	switch first := p.advance(); {
	case first.is("BEGIN"):
		p.result.Verb = Begins
	case first.is("COMMIT"):
		p.result.Verb = Commits
	case first.is("ROLLBACK"):
		p.result.Verb = RollsBack
		if p.accept("TO") {
			p.accept("SAVEPOINT")
			p.result.Verb, p.result.Name = RollsBackToSavepoint, p.text
		}
	case first.is("SAVEPOINT"):
		p.result.Verb, p.result.Name = SetsSavepoint, p.text
	case first.is("XA"):
		p.result.Name = strings.TrimSpace(p.rest)
		p.result.Verb = map[string]Verb{"START": StartsXA, "END": EndsXA, "COMMIT": CommitsXA, "ROLLBACK": RollsBackXA}[strings.ToUpper(p.text)]
	case first.is("INSERT", "REPLACE"):
		p.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		p.write(p.object())
		p.findCalls(Writes)
	case first.is("LOAD"):
		p.seek("TABLE")
		p.advance()
		p.write(p.object())
		p.findCalls(Writes)
	case first.is("UPDATE"):
		p.writeAllUntil("SET")
	case first.is("DELETE"):
		p.writeAllUntil("WHERE", "ORDER", "RETURNING")
	case first.is("SELECT", "DO"):
		p.findCalls(Calls)
	case first.is("TRUNCATE"):
		p.accept("TABLE")
		p.affect(p.object(), Emptied)
	case first.is("DROP"):
		p.drop()
	case first.is("RENAME"):
		p.rename()
	case first.is("CREATE"):
		p.create()
	case first.is("ALTER"):
		p.alter()
	}
	return p.result
}

// object reads a name, with or without its database.
func (p *parser) object() objectName {
	name := p.advance().text
	if p.accept(".") {
		return objectName{name, p.advance().text}
	}
	return objectName{p.defaultDatabase, name}
}

func (p *parser) affect(object objectName, actions ...Action) {
	if table := p.scope.Captured(object.database, object.name); table != "" {
		for _, action := range actions {
			p.result.Effects = append(p.result.Effects, Effect{Action: action, Table: table})
		}
	}
}

func (p *parser) write(object objectName) {
	p.affect(object, Written)
	p.reach(object)
}

func (p *parser) reach(object objectName) {
	if p.result.reaches == nil {
		p.result.reaches = map[objectName]bool{}
	}
	p.result.reaches[object.folded()] = true
}

func (o objectName) folded() objectName {
	return objectName{strings.ToLower(o.database), strings.ToLower(o.name)}
}

// writeAllUntil counts every table of a join as written. Telling them apart
// would take their aliases and columns.
func (p *parser) writeAllUntil(words ...string) {
	for p.more() && (p.depth > 0 || !p.is(words...)) {
		if p.isName() {
			p.write(p.object())
		} else {
			p.advance()
		}
	}
	p.findCalls(Writes)
}

func (p *parser) findCalls(v Verb) {
	p.result.Verb = v
	for p.more() {
		if !p.isName() {
			p.advance()
		} else if object := p.object(); p.is("(") {
			p.reach(object)
		}
	}
}
