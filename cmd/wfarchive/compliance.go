package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/wording"
	"wfarchive/query/auditor"
)

func complianceCommands(a *app.App) []*cobra.Command {
	search := searchCommand(a, false, &cobra.Command{
		Use: "search [QUERY...]", Short: "Search everyone's messages, with earlier versions and what users cannot see",
		Long: "Search everyone's messages, with earlier versions and what users cannot see.\n\n" + queryHelp,
		Example: `  wfarchive search 天枢 合同 OR 协议 -草稿 --from 2026-01-01 --context 3
  wfarchive search '"inside deal"' --count
  wfarchive search --user alice --sender bob --kind image,video`,
	})
	flags := searchCommand(a, true, &cobra.Command{
		Use: "flags [QUERY...]", Short: "List the messages that hold a watch word", Example: "  wfarchive flags --from 24h",
	})
	return []*cobra.Command{search, flags, exportCommand(a), auditLogCommand(a)}
}

const fromUsage, toUsage = "only from this `date` on", "only up to, and not including, this `date`"

func dateFlags(cmd *cobra.Command, from, to *time.Time) {
	timeFlag(cmd, from, "from", fromUsage)
	timeFlag(cmd, to, "to", toUsage)
}

func queryFlags(cmd *cobra.Command, q *auditor.Query) {
	cmd.Flags().Var(&oneID{&q.User}, "user", "only what this person sent or received")
	cmd.Flags().StringVar(&q.Direction, "direction", "", "with --user: only `sent` or only received")
	cmd.Flags().Var(&oneID{&q.Sender}, "sender", "only what this person sent")
	contentFlags(cmd, q)
	conversationFlags(cmd, &q.Name)
	cmd.Flags().TextVar(&q.Language, "language", wording.Language(""), "describe messages in `en` or zh")
}

func searchCommand(a *app.App, flagged bool, cmd *cobra.Command) *cobra.Command {
	var request struct {
		auditor.Search
		Context int  `json:"context,omitempty"`
		Count   bool `json:"count,omitempty"`
	}
	queryFlags(cmd, &request.Query)
	dateFlags(cmd, &request.From, &request.To)
	cmd.Flags().IntVar(&request.Limit, "limit", auditor.DefaultLimit, "`messages` on a page, up to 500")
	cmd.Flags().Int64Var((*int64)(&request.Cursor), "cursor", 0, "go on after this `mid`")
	cmd.Flags().BoolVar(&request.OldestFirst, "oldest-first", false, "start with the oldest message")
	cmd.Flags().IntVar(&request.Context, "context", 0, "also show this many `messages` before and after each")
	cmd.Flags().Bool("json", false, "print each message as a line of JSON")
	cmd.Flags().BoolVar(&request.Count, "count", false, "only count the messages, by day")
	cmd.MarkFlagsMutuallyExclusive("context", "json")
	for _, paging := range []string{"limit", "cursor", "oldest-first", "context"} {
		cmd.MarkFlagsMutuallyExclusive("count", paging)
	}
	cmd.GroupID = recordsGroup
	cmd.RunE = configured(a, func(ctx context.Context, cmd *output, words []string) error {
		addTerms(&request.Query, words...)
		request.Flagged = flagged
		reader, err := auditedReader(ctx, a, cmd, request)
		if err != nil {
			return err
		}
		if request.Count {
			return printCounts(ctx, cmd, reader, request.Query)
		}
		page, err := reader.Search(ctx, request.Search)
		if err != nil {
			return err
		}
		for _, hit := range page.Messages {
			shown := auditor.Surroundings{Messages: []*auditor.Message{hit}}
			if request.Context != 0 && hit.ConvTarget != "" {
				shown, err = reader.Around(ctx, auditor.Around{
					ConvType: hit.ConvType, ConvTarget: hit.ConvTarget, Mid: hit.MidStr, Count: request.Context, Language: request.Language,
				})
				if err != nil {
					return err
				}
			}
			if err := cmd.print(hit, func() string { return describeHit(hit, shown.Messages, request.Language) }); err != nil {
				return err
			}
		}
		printAbout(func(format string, args ...any) { cmd.PrintErrf(format+"\n", args...) }, page.About)
		printNotes(cmd, page.Notes)
		cmd.PrintErrf("%d shown.\n", len(page.Messages))
		if page.Next != 0 {
			cmd.PrintErrf("For more, add --cursor %d\n", page.Next)
		}
		return nil
	})
	return cmd
}

// auditedReader writes a command to the audit log, and only then lets it read messages.
func auditedReader(ctx context.Context, a *app.App, cmd *output, request any) (*auditor.Reader, error) {
	if err := a.Audit(ctx, cmd.Name(), request); err != nil {
		return nil, err
	}
	return a.Auditor(ctx)
}

func printNotes(cmd *output, notes []string) {
	for _, note := range notes {
		cmd.PrintErrln(note)
	}
}

func describeHit(hit *auditor.Message, shown []*auditor.Message, language wording.Language) string {
	var text strings.Builder
	line := func(parts ...string) {
		text.WriteString(printable(strings.TrimRight(strings.Join(parts, "  "), " ")) + "\n")
	}
	// Only a version's own lines have the bar, so no text can pass for a heading.
	version := func(v auditor.Version) {
		for part := range strings.SplitSeq(v.Text, "\n") {
			line("    | " + part)
		}
	}
	for _, m := range shown {
		pointer := " "
		if m.Mid == hit.Mid {
			pointer = ">"
		}
		line(pointer+" "+m.MessageDt, strconv.FormatInt(m.Mid, 10), m.Where, language.Say(wording.From, m.From),
			language.Say(wording.Kinds[string(m.Kind)]), strings.Join(m.Marks, language.Say(wording.Comma)))
		if m.Omitted > 0 {
			line("  ", language.Say(wording.VersionsOmitted, strconv.Itoa(m.Omitted)))
		}
		for _, earlier := range m.Earlier {
			line("  ", earlier.Heading(m.Style(), false))
			version(earlier)
		}
		if m.HasHistory() {
			line("  ", m.Heading(m.Style(), true))
		}
		version(m.Version)
	}
	return text.String() + "\n"
}

// printable spells out whatever could steer a terminal, or pass for another line.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func auditLogCommand(a *app.App) *cobra.Command {
	var filter auditlog.Filter
	cmd := &cobra.Command{
		Use: "audit-log", Short: "List who read or changed the archive, newest first",
		Example: "  wfarchive audit-log --actor carol --from 2026-01-01", GroupID: recordsGroup, Args: cobra.NoArgs,
	}
	dateFlags(cmd, &filter.From, &filter.To)
	cmd.Flags().StringVar(&filter.Actor, "actor", "", "only this token's or system user's `name`")
	cmd.Flags().IntVar(&filter.Limit, "limit", auditor.DefaultLimit, "`entries` on a page, up to 500")
	cmd.Flags().StringVar(&filter.Cursor, "cursor", "", "go on from an earlier page")
	cmd.Flags().Bool("json", false, "print each entry as a line of JSON")
	cmd.RunE = configured(a, func(ctx context.Context, cmd *output, _ []string) error {
		reader, err := auditedReader(ctx, a, cmd, filter)
		if err != nil {
			return err
		}
		page, err := auditlog.Read(ctx, reader.Archive, filter)
		if err != nil {
			return err
		}
		for _, e := range page.Entries {
			err := cmd.print(e, func() string {
				return printable(fmt.Sprintf("%s  %s  %s  %s  %s", e.At.Format(time.RFC3339), e.Actor, e.Origin, e.Action, e.Detail)) + "\n"
			})
			if err != nil {
				return err
			}
		}
		if page.Next != "" {
			cmd.PrintErrf("For more, add --cursor %s\n", page.Next)
		}
		return nil
	})
	return cmd
}
