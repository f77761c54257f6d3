package mysql

import "strings"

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
			p.affect(p.object(), removed)
		}
	}
}

func (p *parser) dropDatabase() {
	p.skipCondition()
	for _, table := range allTables() {
		p.affect(objectName{p.text, table}, removed)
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
	p.affect(from, removed)
	p.affect(to, reordered, filled)
}

func (p *parser) create() {
	replaces := p.skip("OR", "REPLACE")
	if replaces && p.accept("DATABASE", "SCHEMA") {
		p.dropDatabase()
	}
	if !p.accept("TABLE") {
		return
	}
	change := effect{action: created, maybe: p.skipCondition()}
	object := p.object()
	if change.table = p.scope.captured(object.database, object.name); change.table == "" {
		return
	}
	if replaces {
		p.affect(object, removed)
	}
	if isUntraceable, _ := p.scanDefinition(); isUntraceable {
		p.affect(object, untraceable)
	}
	// A CREATE ... SELECT is logged like this only in statement format, with no rows.
	selects := false
	for ahead := p.lexer; ahead.more() && !selects; {
		selects = ahead.advance().is("SELECT", "TABLE")
	}
	listed := p.accept("(")
	switch {
	case selects:
		p.affect(object, reordered, filled)
		return
	case p.accept("LIKE"):
		model := p.object()
		change.like = p.scope.captured(model.database, model.name)
	case listed:
		for more := true; more; more = p.seek(",") && p.accept(",") {
			if !p.is(notColumns...) {
				change.columns = append(change.columns, strings.ToLower(p.text))
			}
		}
	}
	p.result.effects = append(p.result.effects, change)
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
		p.affect(table, untraceable)
	}
	if setsCharset {
		p.affect(table, converted)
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
			p.affect(table, reordered)
		}
	case first.is("DROP", "TRUNCATE") && p.is("PARTITION"), first.is("DISCARD"):
		p.affect(table, emptied)
	case first.is("DROP") && !p.is(notColumns...), first.is("RENAME") && p.is("COLUMN"):
		p.affect(table, reordered)
	case first.is("RENAME") && !p.is("INDEX", "KEY"):
		p.accept("TO", "AS", "=")
		renamed := p.object()
		p.move(table, renamed)
		return renamed
	case first.is("IMPORT"):
		p.affect(table, filled)
	case first.is("EXCHANGE") && p.seek("TABLE") && p.accept("TABLE"):
		p.affect(table, emptied, filled)
		p.affect(p.object(), emptied, filled)
	case first.is("CONVERT") && p.accept("TABLE"):
		p.affect(p.object(), removed)
		p.affect(table, filled)
	case first.is("CONVERT") && p.is("PARTITION") && p.seek("TABLE") && p.accept("TABLE"):
		p.affect(table, emptied)
		p.affect(p.object(), reordered, filled)
	}
	return table
}
