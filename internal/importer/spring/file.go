package spring

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Both are far above any configuration. YAML's aliases can multiply a small file.
const (
	maxFileBytes = 1 << 20
	maxKeyBytes  = 4 << 20
)

var (
	lineEnds          = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	documentSeparator = regexp.MustCompile(`(?m)^[#!]---[ \t]*$`)
	unknownAlias      = regexp.MustCompile(` '.+' referenced`)
)

func readFile(path string) ([]document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over 1 MB, so it is no configuration", path)
	}
	parse := parseProperties
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".yml" || extension == ".yaml" {
		parse = parseYAML
	}
	documents, err := parse(lineEnds.Replace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return documents, nil
}

func parseProperties(text string) (documents []document, err error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	for _, part := range documentSeparator.Split(text, -1) {
		loaded, err := loader.LoadBytes([]byte(part))
		if err != nil {
			return nil, err
		}
		d := document{}
		for _, key := range loaded.Keys() {
			value, _ := loaded.Get(key)
			d.set(key, value)
		}
		documents = append(documents, d)
	}
	return documents, nil
}

func parseYAML(text string) (documents []document, err error) {
	decoder, budget := yaml.NewDecoder(strings.NewReader(text)), maxKeyBytes
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			// The parser quotes what it took for an alias, which may be a secret.
			return nil, errors.New(unknownAlias.ReplaceAllString(err.Error(), " (put quotes around a value that starts with *)"))
		}
		d := document{}
		if d.flatten("", root.Content[0], &budget); budget < 0 {
			return nil, errors.New("its aliases or its nesting expand to more than 4 MB")
		}
		documents = append(documents, d)
	}
}

// flatten takes values as they are written, so that 0123 and 02:00 stay text.
func (d document) flatten(key string, node *yaml.Node, budget *int) {
	// The fixed cost bounds the depth of an alias that contains itself.
	if *budget -= len(key) + 64; *budget < 0 {
		return
	}
	switch node.Kind {
	case yaml.AliasNode:
		d.flatten(key, node.Alias, budget)
	case yaml.MappingNode:
		// What is merged in is weaker than the mapping's own keys.
		for i := 0; i < len(node.Content); i += 2 {
			if node.Content[i].Tag == "!!merge" {
				d.flatten(key, node.Content[i+1], budget)
			}
		}
		for i := 0; i < len(node.Content); i += 2 {
			if node.Content[i].Tag != "!!merge" {
				d.flatten(strings.TrimPrefix(key+"."+node.Content[i].Value, "."), node.Content[i+1], budget)
			}
		}
	case yaml.SequenceNode:
		var items []string
		for _, item := range node.Content {
			if d.flatten(key, item, budget); item.Kind == yaml.ScalarNode {
				items = append(items, item.Value)
			}
		}
		if len(items) > 0 && key != "" {
			d.set(key, strings.Join(items, ","))
		}
	default:
		if key != "" && node.Tag == "!!null" {
			// To Spring it is an empty value, which replaces an earlier one.
			d.set(key, "")
		} else if key != "" {
			d.set(key, node.Value)
		}
	}
}
