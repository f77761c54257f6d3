package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/people"
)

func peopleCommand(a *app.App) *cobra.Command {
	var search people.Search
	cmd := &cobra.Command{
		Use: "people NAME", Short: "Find users and groups by any name that they have had, or its pinyin",
		Example: "  wfarchive people 张伟\n  wfarchive people zhangwei\n  wfarchive people 项目 --kind group",
		GroupID: recordsGroup, Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringVar((*string)(&search.Kind), "kind", "", "only a `user`, group, channel or chatroom")
	cmd.Flags().IntVar(&search.Limit, "limit", people.DefaultLimit, "`candidates` to show, up to 500")
	cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = configured(a, func(ctx context.Context, cmd *output, words []string) error {
		search.Words = strings.Join(words, " ")
		reader, err := auditedReader(ctx, a, cmd, search)
		if err != nil {
			return err
		}
		found, err := people.Find(ctx, reader.Archive, search)
		if err != nil {
			return err
		}
		if found.More {
			defer cmd.PrintErrln("There are more: type more of the name, or raise --limit.")
		}
		return partyTable.print(cmd, found.Candidates)
	})
	return cmd
}

// The name comes last, since a terminal draws Chinese wider than the table counts it.
var partyTable = table[people.Party]{head: "KIND\tID\tNAME", empty: "Nobody has had such a name.", row: func(p people.Party) string {
	kind, details := string(p.Kind), []string{}
	if p.Robot {
		kind = "robot"
	}
	add := func(set bool, detail string) {
		if set {
			details = append(details, detail)
		}
	}
	date := func(t time.Time) string { return t.Local().Format(time.DateOnly) }
	add(p.Login != "" && p.Login != p.ID, "login "+p.Login)
	for i := len(p.Names) - 1; i > 0; i-- {
		add(true, p.Names[i-1].Name+" until "+date(p.Names[i].Since))
	}
	add(p.Alias != "", p.Alias+" in a group")
	add(!p.From.IsZero(), "has had the id since "+date(p.From))
	add(p.Ended && p.Kind == people.Group, "dismissed")
	add(p.Ended && p.Kind != people.Group, "destroyed")
	if len(details) > 0 {
		p.Name += "  (" + strings.Join(details, "; ") + ")"
	}
	return kind + "\t" + printable(p.Ref) + "\t" + printable(strings.TrimSpace(p.Name))
}}

// printAbout says whom a command's names and ids stood for.
func printAbout(note func(string, ...any), about []people.Party) {
	for _, party := range about {
		if party.Name != "" {
			note("About the %s %s.", party.Kind, printable(party.Label()))
		}
	}
}
