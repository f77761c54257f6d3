// Package spring reads a Spring Boot configuration as Spring would: with its
// profiles, placeholders and relaxed spelling of keys.
package spring

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const (
	activeKey    = "spring.profiles.active"
	includeKey   = "spring.profiles.include"
	groupPrefix  = "spring.profiles.group."
	onProfileKey = "spring.config.activate.on-profile"
	// Before Spring Boot 2.4, this key did the job of onProfileKey.
	oldProfileKey = "spring.profiles"
)

// Properties are the values in force. They remember which were asked for.
type Properties struct {
	// Profiles are the active ones, weakest first.
	Profiles []string
	// Defaulted names the variables that were unset, so that a placeholder's default stood in.
	Defaulted []string

	values      document
	asked       map[string]bool
	environment map[string]string
}

type property struct{ key, value string }

// A document is keyed by canonical spelling.
type document map[string]property

var separators = strings.NewReplacer(".", "", "-", "", "_", "")

// canonical makes im.admin-url, im.adminUrl and IM_ADMIN_URL one key.
func canonical(key string) string {
	return separators.Replace(strings.Join(strings.Fields(strings.ToLower(key)), ""))
}

func (d document) set(key, value string) { d[canonical(key)] = property{key, strings.TrimSpace(value)} }

// Load reads a file and the files of its active profiles beside it. Profiles,
// if given, replace those that the file or the environment activates.
func Load(path string, profiles, environment []string) (*Properties, error) {
	p := &Properties{values: document{}, asked: map[string]bool{}, environment: map[string]string{}}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		p.environment[name] = value
	}
	documents, err := readFile(path)
	if err != nil {
		return nil, err
	}
	for _, d := range documents {
		if d.condition() == "" {
			maps.Copy(p.values, d)
		}
	}
	if err := p.activate(profiles); err != nil {
		return nil, err
	}
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	for _, profile := range p.Profiles {
		for _, extension := range []string{".yaml", ".yml", ".properties"} {
			more, err := readFile(stem + "-" + filepath.Base(profile) + extension)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			documents = append(documents, more...)
		}
	}
	for _, d := range documents {
		if strings.ContainsAny(d.condition(), "()") {
			return nil, fmt.Errorf("the profile expression %q has parentheses: write it without", d.condition())
		}
		if d.condition() == "" || matches(d.condition(), p.Profiles) {
			maps.Copy(p.values, d)
		}
	}
	p.asked[canonical(onProfileKey)], p.asked[canonical(oldProfileKey)] = true, true
	return p, nil
}

func (d document) condition() string {
	return d[canonical(onProfileKey)].value + d[canonical(oldProfileKey)].value
}

func (p *Properties) activate(chosen []string) error {
	included, includeErr := p.Get(includeKey)
	active, activeErr := p.Get(activeKey)
	if len(chosen) == 0 {
		chosen = names(p.environment["SPRING_PROFILES_ACTIVE"])
	}
	if len(chosen) == 0 {
		if activeErr != nil {
			return activeErr
		}
		chosen = names(active)
	}
	if len(chosen) == 0 {
		chosen = []string{"default"}
	}
	for _, profile := range append(names(included), chosen...) {
		members, err := p.Get(groupPrefix + profile)
		if err != nil {
			return err
		}
		p.Profiles = append(append(p.Profiles, profile), names(members)...)
	}
	return includeErr
}

func names(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// matches evaluates conditions such as "prod", "a,b", "a | b" and "a & !b".
func matches(condition string, active []string) bool {
	alternatives := strings.FieldsFunc(condition, func(r rune) bool { return r == ',' || r == '|' })
	return slices.ContainsFunc(alternatives, func(alternative string) bool {
		return !slices.ContainsFunc(strings.Split(alternative, "&"), func(term string) bool {
			name, negated := strings.CutPrefix(strings.TrimSpace(term), "!")
			return slices.Contains(active, strings.TrimSpace(name)) == negated
		})
	})
}

// Get returns a value with its placeholders filled, or "" if the key is not set.
func (p *Properties) Get(key string) (string, error) {
	p.asked[canonical(key)] = true
	budget := maxPlaceholders
	value, err := p.expand(p.values[canonical(key)].value, &budget)
	if err == nil && strings.ContainsRune(value, '\uFFFD') {
		err = errors.New("the value is not valid text: save the file as UTF-8")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	return value, nil
}

// Unasked returns the keys that nothing has read, as the file spells them.
func (p *Properties) Unasked() (keys []string) {
	for key, value := range p.values {
		if !p.asked[key] {
			keys = append(keys, value.key)
		}
	}
	slices.Sort(keys)
	return keys
}
