package spring

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxPlaceholders is how many one value may use, which also ends a circle of them.
const maxPlaceholders = 100

// expand fills each ${name} and ${name:default}. Both parts may hold more of them.
func (p *Properties) expand(text string, budget *int) (string, error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		end := unnested(rest, '}')
		if !found || end < 0 {
			return out.String() + text, nil
		}
		if *budget--; *budget < 0 {
			return "", errors.New("its placeholders refer to each other in a circle, or number over 100")
		}
		value, err := p.resolve(rest[:end], budget)
		if err != nil {
			return "", err
		}
		out.WriteString(before + value)
		text = rest[end+1:]
	}
}

// unnested finds the first wanted byte outside any braces.
func unnested(text string, wanted byte) int {
	depth := 0
	for i := range len(text) {
		switch {
		case text[i] == wanted && depth == 0:
			return i
		case text[i] == '{':
			depth++
		case text[i] == '}':
			depth--
		}
	}
	return -1
}

func (p *Properties) resolve(placeholder string, budget *int) (string, error) {
	name, fallback := placeholder, ""
	colon := unnested(placeholder, ':')
	if colon >= 0 {
		name, fallback = placeholder[:colon], placeholder[colon+1:]
	}
	name, err := p.expand(name, budget)
	if err != nil {
		return "", err
	}
	for _, variable := range []string{name, strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(name))} {
		if value, set := p.environment[variable]; set {
			return value, nil
		}
	}
	// In `im.secret=${IM_SECRET:x}` the name is a variable, not the key itself.
	if other, set := p.values[canonical(name)]; set && (name == other.key || name != strings.ToUpper(name)) {
		p.asked[canonical(name)] = true
		return p.expand(other.value, budget)
	}
	if colon < 0 {
		return "", fmt.Errorf("it uses the variable %q, which is not set: set it as the original has it, and try again", name)
	}
	if !slices.Contains(p.Defaulted, name) {
		p.Defaulted = append(p.Defaulted, name)
	}
	return p.expand(fallback, budget)
}
