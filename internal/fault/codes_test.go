package fault_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func matches(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestTheManualListsEveryCodeAndJob(t *testing.T) {
	const root = "../.."
	// A code is declared as a constant, or by mistake written in place.
	code := regexp.MustCompile(`\bCode(?: += |: +|\()"([^"]+)"`)
	job := regexp.MustCompile(`Name: +"([^"]+)",\s+Every:`)
	var codes, jobs []string
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		if text := string(source); strings.Contains(text, "internal/fault") || strings.Contains(text, "package fault") {
			codes = append(codes, matches(code, text)...)
		}
		jobs = append(jobs, matches(job, string(source))...)
		return err
	}))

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
