package sqltext

import (
	"strconv"
	"strings"
)

// The words that begin a part of a table's definition that is not a column.
var notColumns = []string{"PRIMARY", "KEY", "INDEX", "UNIQUE", "FOREIGN", "CONSTRAINT", "CHECK", "FULLTEXT", "SPATIAL"}

func (p *parser) skipCondition() bool { return p.skip("IF", "NOT", "EXISTS") }

func (p *parser) drop() {
	switch {
	case p.accept("DATABASE", "SCHEMA"):
		p.dropDatabase()
	case p.accept("TABLE", "TABLES"):
		p.skipCondition()
		for more := true; more; more = p.accept(",") {
			p.affect(p.object(), Removed)
		}
	}
}

func (p *parser) dropDatabase() {
	p.skipCondition()
	for _, table := range p.scope.Tables {
		p.affect(objectName{p.text, table}, Removed)
	}
}

func (p *parser) rename() {
	if !p.accept("TABLE", "TABLES") {
		return
	}
	p.skipCondition()
	for more := true; more; more = p.accept(",") {
		from := p.object()
		p.seek("TO")
		p.advance()
		p.move(from, p.object())
	}
}

func (p *parser) move(from, to objectName) {
	rest, isCopy := strings.CutPrefix(from.name, TrimmedPrefix)
	key, _, _ := strings.Cut(rest, "_")
	if below, err := strconv.ParseInt(key, 10, 64); isCopy && err == nil && len(p.result.Effects) == 1 {
		if only := &p.result.Effects[0]; only.Action == Removed && only.Table == p.scope.Captured(to.database, to.name) {
			only.Action, only.Below = Trimmed, below
			return
		}
	}
	p.affect(from, Removed)
	p.affect(to, Reordered, Filled)
}

func (p *parser) create() {
	replaces := p.skip("OR", "REPLACE")
	if replaces && p.accept("DATABASE", "SCHEMA") {
		p.dropDatabase()
	}
	if !p.accept("TABLE") {
		return
	}
	change := Effect{Action: Created, Maybe: p.skipCondition()}
	object := p.object()
	change.Table = p.scope.Captured(object.database, object.name)
	if change.Table == "" {
		return
	}
	if replaces {
		p.affect(object, Removed)
	}
	if isUntraceable, _ := p.scanDefinition(); isUntraceable {
		p.affect(object, Untraceable)
	}
	// A CREATE ... SELECT is logged like this only in statement format, with no rows.
	selects := false
	for ahead := p.lexer; ahead.more() && !selects; {
		selects = ahead.advance().is("SELECT", "TABLE")
	}
	listed := p.accept("(")
	switch {
	case selects:
		p.affect(object, Reordered, Filled)
		return
	case p.accept("LIKE"):
		model := p.object()
		change.Like = p.scope.Captured(model.database, model.name)
	case listed:
		for more := true; more; more = p.seek(",") && p.accept(",") {
			if !p.is(notColumns...) {
				change.Columns = append(change.Columns, strings.ToLower(p.text))
			}
		}
	}
	p.result.Effects = append(p.result.Effects, change)
}

func (p *parser) alter() {
	p.skip("ONLINE", "IGNORE")
	if !p.accept("TABLE") {
		return
	}
	p.skipCondition()
	table := p.object()
	if p.accept("WAIT") {
		p.advance()
	}
	p.accept("NOWAIT")
	isUntraceable, setsCharset := p.scanDefinition()
	for more := true; more; more = p.seek(",") && p.accept(",") {
		table = p.alterClause(table)
	}
	if isUntraceable {
		p.affect(table, Untraceable)
	}
	if setsCharset {
		p.affect(table, Converted)
	}
}

// alterClause returns the table's name after the clause.
func (p *parser) alterClause(table objectName) objectName {
	switch first := p.advance(); {
	case first.is("ADD", "MODIFY", "CHANGE"):
		p.accept("COLUMN")
		p.skipCondition()
		var name string
		if p.isName() {
			name = p.advance().text
		}
		renames := first.is("CHANGE") && !strings.EqualFold(name, p.text)
		if renames || p.seek(",", "FIRST", "AFTER") && !p.is(",") {
			p.affect(table, Reordered)
		}
	case first.is("DROP", "TRUNCATE") && p.is("PARTITION"), first.is("DISCARD"):
		p.affect(table, Emptied)
	case first.is("DROP") && !p.is(notColumns...), first.is("RENAME") && p.is("COLUMN"):
		p.affect(table, Reordered)
	case first.is("RENAME") && !p.is("INDEX", "KEY"):
		p.accept("TO", "AS", "=")
		renamed := p.object()
		p.move(table, renamed)
		return renamed
	case first.is("IMPORT"):
		p.affect(table, Filled)
	case first.is("EXCHANGE") && p.seek("TABLE") && p.accept("TABLE"):
		p.affect(table, Emptied, Filled)
		p.affect(p.object(), Emptied, Filled)
	case first.is("CONVERT") && p.accept("TABLE"):
		p.affect(p.object(), Removed)
		p.affect(table, Filled)
	case first.is("CONVERT") && p.is("PARTITION") && p.seek("TABLE") && p.accept("TABLE"):
		p.affect(table, Emptied)
		p.affect(p.object(), Reordered, Filled)
	}
	return table
}

// scanDefinition looks through the rest of a CREATE or ALTER TABLE for either
// feature, and for a change of character set. It leaves the parser where it is.
func (p *parser) scanDefinition() (isUntraceable, setsCharset bool) {
	for ahead := p.lexer; ahead.more(); {
		switch word := ahead.advance(); {
		case word.is("SYSTEM") && ahead.is("VERSIONING"), word.is("DELETE", "UPDATE") && ahead.is("CASCADE", "SET"):
			isUntraceable = true
		case word.is("CHARSET", "COLLATE"), word.is("CHARACTER") && ahead.is("SET"):
			setsCharset = true
		}
	}
	return isUntraceable, setsCharset
}
