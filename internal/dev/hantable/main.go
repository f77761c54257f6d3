// Command hantable writes internal/match/han.txt from OpenCC's dictionaries:
//
//	npm pack opencc@1.4.2 && tar xzf opencc-1.4.2.tgz
//	go run ./internal/dev/hantable package/data/dictionary > internal/match/han.txt
//
// The archive stores text folded by that table, so a new one needs a migration. It is not read from
// OpenCC's Go port, longbridgeapp/opencc, which links a trie under the GPL 2.0 (liuzl/cedar-go).
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/unicode/norm"
)

const head = `# Chinese characters that search takes as one. Each line's first character stands for the rest.
# Written by internal/dev/hantable from TSCharacters, TWVariants and HKVariants of
# OpenCC 1.4.2, by Carbo Kuo and contributors, under the Apache License 2.0.
`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("name OpenCC's folder data/dictionary")
	}
	// Which form a conversion picks depends on the neighbours, so all of a character's forms become one group.
	groups := map[rune][]rune{}
	for _, name := range []string{"TSCharacters.txt", "TWVariants.txt", "HKVariants.txt"} {
		dictionary, err := os.ReadFile(filepath.Join(os.Args[1], name))
		if err != nil {
			log.Fatal(err)
		}
		for line := range strings.Lines(norm.NFKD.String(string(dictionary))) {
			if !strings.HasPrefix(line, "#") {
				join(groups, []rune(strings.Join(strings.Fields(line), "")))
			}
		}
	}
	fmt.Print(head)
	for _, first := range slices.Sorted(maps.Keys(groups)) {
		if group := groups[first]; len(group) > 1 && group[0] == first {
			commonest := slices.MinFunc(group, func(a, b rune) int { return strings.Compare(rank(a), rank(b)) })
			fmt.Println(string(commonest) + strings.Replace(string(group), string(commonest), "", 1))
		}
	}
}

// rank follows GB 2312, which lists the commonest simplified characters first. So folding leaves most text as it is.
func rank(r rune) string {
	code, err := simplifiedchinese.HZGB2312.NewEncoder().String(string(r))
	if err != nil {
		return "\xff"
	}
	return code
}

func join(groups map[rune][]rune, forms []rune) {
	joined := slices.Clone(forms)
	for _, form := range forms {
		joined = append(joined, groups[form]...)
	}
	slices.Sort(joined)
	joined = slices.Compact(joined)
	for _, form := range joined {
		groups[form] = joined
	}
}
