package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"wfarchive/internal/content"
	"wfarchive/internal/match"
	"wfarchive/internal/progress"
	"wfarchive/query/auditor"
)

const queryHelp = `A message must hold every word of the query. Write a OR b for either, -word for one
that it must not hold, and '"a phrase"', in both kinds of quotes, for words in a row.`

// wordsFlag marks the commands whose arguments are a query.
const wordsFlag = "words"

// contentFlags adds flags that may be repeated.
func contentFlags(cmd *cobra.Command, q *auditor.Query) {
	cmd.Flags().Func(wordsFlag, "only messages that hold this literal `phrase`; repeat it for several", func(phrase string) error {
		switch {
		case strings.TrimSpace(phrase) == "":
			return errBlank
		case q.Words == "":
			q.Words = phrase
		default:
			addTerms(q, match.Quote(phrase))
		}
		return nil
	})
	cmd.Flags().Func("kind", "only these `kinds`, with commas between: "+strings.Trim(fmt.Sprint(content.Kinds()), "[]"), func(kinds string) error {
		if strings.TrimSpace(kinds) == "" {
			return errBlank
		}
		q.Kind = strings.TrimPrefix(q.Kind+","+kinds, ",")
		return nil
	})
}

var errBlank = errors.New("it is blank: fill it in or leave it out")

// addTerms keeps a blank word as a space, which is refused where it is all of a query.
func addTerms(q *auditor.Query, words ...string) {
	for _, word := range words {
		if q.Terms != "" {
			q.Terms += " "
		}
		q.Terms += cmp.Or(strings.TrimSpace(word), " ")
	}
}

// shortFlag matches -h, -c, and -c with a path attached.
var shortFlag = regexp.MustCompile(`^-(h|c|c.*[=/.].*)$`)

// keepLeftOutWords puts a space before each -word of a query, so that it is not read as flags.
func keepLeftOutWords(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil || cmd.Flag(wordsFlag) == nil {
		return args
	}
	args = slices.Clone(args)
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		switch flag := cmd.Flag(name); {
		case !strings.HasPrefix(args[i], "-"):
		case args[i] == "-c" || flag != nil && !hasValue && flag.NoOptDefVal == "":
			i++
		// A flag that lacks one of its dashes is left to be refused.
		case flag == nil && name != "help" && !strings.HasPrefix(args[i], "--") && !shortFlag.MatchString(args[i]):
			args[i] = " " + args[i]
		}
	}
	return args
}

func printCounts(ctx context.Context, cmd *output, reader *auditor.Reader, q auditor.Query) error {
	counts, err := reader.CountAll(ctx, auditor.Counting{Query: q, TimeZone: "Local"}, func(soFar int) {
		progress.Func(cmd.report).Count("count", int64(soFar), 0, "%d messages so far", soFar)
	})
	if err != nil {
		return err
	}
	cmd.clear()
	return cmd.print(counts, func() string {
		var text strings.Builder
		for _, day := range counts.Days {
			fmt.Fprintf(&text, "%s  %d\n", day.Date, day.Messages)
		}
		return text.String() + fmt.Sprintf("%d in all\n", counts.Total)
	})
}
