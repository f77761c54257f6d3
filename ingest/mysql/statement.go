package mysql

import (
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// verb is what a logged statement does, as far as the archive cares.
type verb uint8

const (
	defines verb = iota // DDL, and everything else that writes no rows
	writes
	calls // a stored function that wrote rows
	undecodable
	begins
	commits
	rollsBack
	setsSavepoint
	rollsBackToSavepoint
	startsXA
	endsXA
	commitsXA
	rollsBackXA
)

// action is what a statement does to one message table.
type action uint8

const (
	written action = iota
	emptied
	filled
	created
	// Dropped or renamed away.
	removed
	// Its columns may be in another order.
	reordered
	// It gains or loses system versioning, or gains a cascading foreign key.
	untraceable
	// Its text may be in another character set.
	converted
)

type effect struct {
	action action
	table  string
	// A created table has these columns, or those of another message table.
	columns []string
	like    string
	// CREATE TABLE IF NOT EXISTS is logged even if it did nothing.
	maybe bool
}

type objectName struct{ database, name string }

type statement struct {
	verb verb
	// A savepoint or an XA transaction.
	name    string
	effects []effect
	// The other tables written and the functions called, which may write message tables in turn.
	reaches map[objectName]bool
}

func isQuery(kind replication.EventType) bool {
	return kind == replication.QUERY_EVENT || kind == replication.MARIADB_QUERY_COMPRESSED_EVENT || kind == replication.EXECUTE_LOAD_QUERY_EVENT
}

func parseQueryEvent(e *event, sc scope) statement {
	const (
		threadAndDurationSize, errorCodeSize, loadHeaderSize = 8, 2, 13
		flagsVariable, modeVariable                          = 0, 1
	)
	c := cursor{rest: e.body}
	c.take(threadAndDurationSize)
	databaseSize, _, statusSize := c.uint(1), c.take(errorCodeSize), c.uint(2)
	if e.kind == replication.EXECUTE_LOAD_QUERY_EVENT {
		c.take(loadHeaderSize)
	}
	status, database, _ := cursor{rest: c.take(statusSize)}, c.take(databaseSize), c.take(1)
	text := c.rest
	if e.kind == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		var err error
		if text, err = gomysql.DecompressMariadbData(text); err != nil {
			return statement{verb: undecodable}
		}
	}
	switch {
	case c.short:
		return statement{verb: undecodable}
	case string(text) == "BEGIN":
		return statement{verb: begins}
	}
	var mode uint64
	variable := status.uint(1)
	if variable == flagsVariable {
		status.take(4)
		variable = status.uint(1)
	}
	if variable == modeVariable {
		mode = status.uint(8)
	}
	return parseStatement(string(text), string(database), mode, sc)
}

type parser struct {
	lexer
	scope           scope
	defaultDatabase string
	result          statement
}

func parseStatement(text, database string, mode uint64, sc scope) statement {
	p := &parser{lexer: newLexer(text, mode), scope: sc, defaultDatabase: database}
	// MariaDB logs SET STATEMENT ... FOR and ANALYZE with the statement that they wrap.
	if p.accept("SET") && p.accept("STATEMENT") && p.seek("FOR") {
		p.advance()
	}
	if p.is("WITH", "ANALYZE") {
		p.seek("INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT")
	}
	switch first := p.advance(); {
	case first.is("BEGIN"):
		p.result.verb = begins
	case first.is("COMMIT"):
		p.result.verb = commits
	case first.is("ROLLBACK"):
		if p.result.verb = rollsBack; p.accept("TO") {
			p.accept("SAVEPOINT")
			p.result.verb, p.result.name = rollsBackToSavepoint, p.text
		}
	case first.is("SAVEPOINT"):
		p.result.verb, p.result.name = setsSavepoint, p.text
	case first.is("XA"):
		p.result.name = strings.TrimSpace(p.rest)
		p.result.verb = map[string]verb{"START": startsXA, "END": endsXA, "COMMIT": commitsXA, "ROLLBACK": rollsBackXA}[strings.ToUpper(p.text)]
	case first.is("INSERT", "REPLACE"):
		p.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		p.write(p.object())
		p.findCalls(writes)
	case first.is("LOAD"):
		p.seek("TABLE")
		p.advance()
		p.write(p.object())
		p.findCalls(writes)
	case first.is("UPDATE"):
		p.writeAllUntil("SET")
	case first.is("DELETE"):
		p.writeAllUntil("WHERE", "ORDER", "RETURNING")
	case first.is("SELECT", "DO"):
		p.findCalls(calls)
	case first.is("TRUNCATE"):
		p.accept("TABLE")
		p.affect(p.object(), emptied)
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

func (p *parser) affect(object objectName, actions ...action) {
	if table := p.scope.captured(object.database, object.name); table != "" {
		for _, action := range actions {
			p.result.effects = append(p.result.effects, effect{action: action, table: table})
		}
	}
}

func (p *parser) write(object objectName) {
	p.affect(object, written)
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
	p.findCalls(writes)
}

func (p *parser) findCalls(v verb) {
	p.result.verb = v
	for p.more() {
		if !p.isName() {
			p.advance()
		} else if object := p.object(); p.is("(") {
			p.reach(object)
		}
	}
}
