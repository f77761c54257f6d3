package fault_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func matches(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

const root = "../.."

var (
	// A code is declared as a constant, or by mistake written in place.
	troubleCode = regexp.MustCompile(`\bCode(?: += |: +|\()"([^"]+)"`)
	jobName     = regexp.MustCompile(`Name: +"([^"]+)",\s+Every:`)
	refusalCode = regexp.MustCompile(`fault\.Coded\("([^"]+)"`)
	noteCode    = regexp.MustCompile(`\.note\("(\w+)",`)
)

// inFiles finds a pattern in the files under a folder that have a suffix and hold one of some texts.
func inFiles(t *testing.T, folder, suffix string, pattern *regexp.Regexp, holding ...string) (found []string) {
	require.NoError(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, suffix) || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		if text := string(source); holding == nil || slices.ContainsFunc(holding, func(part string) bool { return strings.Contains(text, part) }) {
			found = append(found, matches(pattern, text)...)
		}
		return err
	}))
	require.NotEmpty(t, found, pattern)
	return found
}

func troubleCodes(t *testing.T) []string {
	return inFiles(t, root, ".go", troubleCode, "internal/fault", "package fault")
}

func TestTheConsoleHasChineseForEveryCode(t *testing.T) {
	// An entry of a table of wordings, up to its first Chinese character.
	worded := inFiles(t, root+"/query/console/assets", ".js", regexp.MustCompile(`(?m)^  (\w+): .*(?:\n    .*)*?\p{Han}`))
	for _, code := range slices.Concat(
		troubleCodes(t), inFiles(t, root, ".go", jobName), inFiles(t, root, ".go", refusalCode), inFiles(t, root+"/internal/ledger", ".go", noteCode),
	) {
		assert.True(t, slices.Contains(worded, code), "no table in query/console/assets words %s", code)
	}
}

func TestTheManualListsEveryCodeAndJob(t *testing.T) {
	codes, jobs := troubleCodes(t), inFiles(t, root, ".go", jobName)
	manual, err := os.ReadFile(root + "/docs/monitoring.md")
	require.NoError(t, err)
	listed := func(heading string) []string {
		_, section, _ := strings.Cut(string(manual), "\n### "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n#")
		names := matches(regexp.MustCompile("(?m)^\\| `(\\w+)` \\|"), section)
		require.NotEmpty(t, names, heading)
		return names
	}
	require.ElementsMatch(t, codes, listed("Codes"), "list A is the code's, and list B that in docs/monitoring.md")
	require.ElementsMatch(t, jobs, listed("Jobs"), "list A is the code's, and list B that in docs/monitoring.md")
}
