package sqltext

// StoredCode says of each visible trigger's table, routine and view whether
// running it may write a captured table. In statement format the log shows only
// the outer statement.
type StoredCode map[objectName]bool

// StoredCodeQuery lists the database, name and body of all stored code.
const StoredCodeQuery = `
	SELECT event_object_schema, event_object_table, action_statement FROM information_schema.triggers WHERE trigger_schema <> 'sys';
	SELECT routine_schema, routine_name, routine_definition FROM information_schema.routines WHERE routine_schema <> 'sys';
	SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE table_schema <> 'sys'`

// ParseStoredCode takes the rows of StoredCodeQuery.
func ParseStoredCode(rows [][]string, sc Scope) StoredCode {
	code := StoredCode{}
	users := map[objectName][]objectName{}
	var suspects []objectName
	for _, row := range rows {
		object, body := objectName{row[0], row[1]}.folded(), row[2]
		code[object] = false
		// A body that the user may not see is empty.
		suspect := body == "" && sc.IsDatabase(row[0])
		for p := (parser{lexer: newLexer(body, 0), defaultDatabase: row[0]}); p.more(); {
			if !p.isName() {
				p.advance()
				continue
			}
			named := p.object()
			suspect = suspect || sc.Captured(named.database, named.name) != ""
			users[named.folded()] = append(users[named.folded()], object)
		}
		if suspect {
			suspects = append(suspects, object)
		}
	}
	for ; len(suspects) > 0; suspects = suspects[1:] {
		if object := suspects[0]; !code[object] {
			code[object] = true
			suspects = append(suspects, users[object]...)
		}
	}
	return code
}

// MayWrite reports whether a statement may have written a captured table through stored code.
func (code StoredCode) MayWrite(s Statement, sc Scope) bool {
	ours := objectName{database: sc.Database}.folded().database
	for object := range s.reaches {
		suspect, visible := code[object]
		// A function call is logged only if it wrote something.
		if suspect || s.Verb == Calls && !visible && object.database == ours {
			return true
		}
	}
	return false
}
