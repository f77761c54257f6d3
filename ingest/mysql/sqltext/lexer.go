package sqltext

import "strings"

type tokenKind uint8

const (
	endOfText tokenKind = iota
	bareWord
	quotedName
	stringLiteral
	symbol
)

type token struct {
	kind tokenKind
	text string
}

func (t token) isName() bool { return t.kind == bareWord || t.kind == quotedName }

// is reports whether the token is one of the keywords or symbols.
func (t token) is(words ...string) bool {
	for _, word := range words {
		if (t.kind == bareWord || t.kind == symbol) && strings.EqualFold(t.text, word) {
			return true
		}
	}
	return false
}

// The sql_mode bits that change how text is split.
const (
	modeANSIQuotes         = 1 << 2
	modeNoBackslashEscapes = 1 << 20
)

// lexer splits SQL into tokens. Only the names of tables and columns are
// needed, and a full parser would refuse each piece of syntax newer than itself.
type lexer struct {
	token
	rest string
	mode uint64
	// How many brackets are open before the token.
	depth int
}

func newLexer(text string, mode uint64) lexer {
	l := lexer{rest: text, mode: mode}
	l.advance()
	return l
}

func (l *lexer) more() bool { return l.kind != endOfText }

// advance returns the token and moves to the next.
func (l *lexer) advance() token {
	passed := l.token
	if passed.is("(") {
		l.depth++
	} else if passed.is(")") {
		l.depth--
	}
	l.skipBlanks()
	switch {
	case l.rest == "":
		l.token = token{}
	case l.rest[0] == '`', l.rest[0] == '"' && l.mode&modeANSIQuotes != 0:
		mark := l.rest[:1]
		l.token = token{quotedName, strings.ReplaceAll(l.quoted(false), mark+mark, mark)}
	case l.rest[0] == '\'', l.rest[0] == '"':
		l.token = token{stringLiteral, l.quoted(l.mode&modeNoBackslashEscapes == 0)}
	default:
		kind, size := bareWord, 0
		for size < len(l.rest) && isWordByte(l.rest[size]) {
			size++
		}
		if size == 0 {
			kind, size = symbol, 1
		}
		l.token, l.rest = token{kind, l.rest[:size]}, l.rest[size:]
	}
	return passed
}

// accept passes the token if it is one of the words.
func (l *lexer) accept(words ...string) bool {
	if !l.is(words...) {
		return false
	}
	l.advance()
	return true
}

// skip passes any run of the words, and reports whether there was one.
func (l *lexer) skip(words ...string) (found bool) {
	for l.accept(words...) {
		found = true
	}
	return found
}

// seek stops at the first of the words outside any further brackets.
func (l *lexer) seek(words ...string) bool {
	for depth := l.depth; l.more() && l.depth >= depth; l.advance() {
		if l.depth == depth && l.is(words...) {
			return true
		}
	}
	return false
}

func isWordByte(b byte) bool {
	return b >= 0x80 || b == '_' || b == '$' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

func (l *lexer) skipBlanks() {
	for l.rest != "" {
		switch {
		case l.rest[0] <= ' ':
			l.rest = l.rest[1:]
		case strings.HasPrefix(l.rest, "/*!"), strings.HasPrefix(l.rest, "/*M!"):
			// The server ran what such a comment holds; it blanks the "!" of those it passed over.
			_, code, _ := strings.Cut(l.rest, "!")
			l.rest = strings.TrimLeft(code, "0123456789")
		case strings.HasPrefix(l.rest, "*/"):
			l.rest = l.rest[2:]
		case strings.HasPrefix(l.rest, "/*"):
			_, l.rest, _ = strings.Cut(l.rest[2:], "*/")
		case l.rest[0] == '#', strings.HasPrefix(l.rest, "--") && (len(l.rest) == 2 || l.rest[2] <= ' '):
			_, l.rest, _ = strings.Cut(l.rest, "\n")
		default:
			return
		}
	}
}

// quoted passes a quoted token and returns what is between its marks.
func (l *lexer) quoted(backslashes bool) string {
	text, mark := l.rest[1:], l.rest[0]
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashes, text[i] == mark && i+1 < len(text) && text[i+1] == mark:
			i++
		case text[i] == mark:
			l.rest = text[i+1:]
			return text[:i]
		}
	}
	l.rest = ""
	return text
}
