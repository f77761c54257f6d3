// Package wording holds, in English and Chinese, every word that the archive adds to a message
// when it shows one to an auditor. The API, the command line and exports all take theirs from here.
package wording

import (
	"strconv"
	"strings"

	"wfarchive/internal/fault"
)

// Language is English unless it is Chinese.
type Language string

// The languages.
const (
	English Language = "en"
	Chinese Language = "zh"
)

// UnmarshalText also takes a tag or a locale, such as zh-CN or en_US.UTF-8.
func (l *Language) UnmarshalText(text []byte) error {
	name, _, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(string(text)), "_", "-"), "-")
	if *l = Language(name); *l != "" && *l != English && *l != Chinese {
		return fault.Refusef("language must be en or zh")
	}
	return nil
}

// MarshalText writes the name.
func (l Language) MarshalText() ([]byte, error) { return []byte(l), nil }

// Phrase is one thing to say. It may have the blanks {1} and {2}.
type Phrase struct{ english, chinese string }

// Say fills a phrase's blanks. What fills them is never read as a blank itself.
func (l Language) Say(phrase Phrase, fillings ...string) string {
	text := phrase.english
	if l == Chinese {
		text = phrase.chinese
	}
	if len(fillings) == 0 {
		return text
	}
	var pairs []string
	for i, filling := range fillings {
		pairs = append(pairs, "{"+strconv.Itoa(i+1)+"}", filling)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// List joins names or words.
func (l Language) List(items []string) string { return strings.Join(items, l.Say(listSeparator)) }
