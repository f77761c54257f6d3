package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/lifecycle"
)

func lifecycleCommands(a *app.App) []*cobra.Command {
	ledger := listDecisions(a, "ledger", "List every decision: releases, purges, periods, holds, erasures and the rest", lifecycle.Desk.Ledger, "The ledger is empty.")
	ledger.GroupID = recordsGroup
	return []*cobra.Command{retentionCommand(a), holdCommand(a), eraseCommand(a), ledger}
}

func retentionCommand(a *app.App) *cobra.Command {
	var r lifecycle.Request
	const none = "No period is set: messages are kept for ever."
	set := deciding(a, lifecycle.Desk.SetRetention, &r, &r.Period, &cobra.Command{
		Use: "set PERIOD", Short: "Keep one conversation, or all others, for 90d, 7y or forever", Args: cobra.ExactArgs(1),
	})
	clear := deciding(a, lifecycle.Desk.ClearRetention, &r, nil, &cobra.Command{
		Use: "clear", Short: "Take away one conversation's period, or the general one", Args: cobra.NoArgs,
	})
	for _, cmd := range []*cobra.Command{set, clear} {
		conversationFlags(cmd, &r)
		yesFlag(cmd, &r)
	}
	cmd := listDecisions(a, "retention", "Remove messages once they reach an age", lifecycle.Desk.Retention, none)
	cmd.GroupID, cmd.Example = recordsGroup, `  wfarchive retention set 7y
  wfarchive retention set 90d --group support --yes
  wfarchive retention set forever --chat alice,bob
  wfarchive retention clear --group support`
	cmd.AddCommand(set, clear, listDecisions(a, "list", "List the periods in force", lifecycle.Desk.Retention, none))
	return cmd
}

func holdCommand(a *app.App) *cobra.Command {
	var r lifecycle.Request
	const none = "No hold is in force."
	add := deciding(a, lifecycle.Desk.AddHold, &r, nil, &cobra.Command{
		Use: "add", Short: "Hold a person or a conversation, at once", Args: cobra.NoArgs,
	})
	lift := deciding(a, lifecycle.Desk.LiftHold, &r, &r.Hold, &cobra.Command{
		Use: "lift [ID]", Short: "End a hold, and remove what only it kept", Args: cobra.MaximumNArgs(1),
	})
	for _, cmd := range []*cobra.Command{add, lift} {
		cmd.Flags().Var(&oneID{&r.User}, "user", "a person: their timeline and every message in it, sent or received")
		conversationFlags(cmd, &r)
	}
	yesFlag(lift, &r)
	cmd := listDecisions(a, "hold", "Keep a person's or a conversation's messages from retention and erasure", lifecycle.Desk.Holds, none)
	cmd.GroupID, cmd.Example = recordsGroup, `  wfarchive hold add --user alice --reason "case 2027-14"
  wfarchive hold lift --user alice --yes`
	cmd.AddCommand(add, lift, listDecisions(a, "list", "List the holds in force", lifecycle.Desk.Holds, none))
	return cmd
}

func eraseCommand(a *app.App) *cobra.Command {
	var r lifecycle.Request
	cmd := deciding(a, lifecycle.Desk.Erase, &r, nil, &cobra.Command{
		Use:   "erase --user ID",
		Short: "Remove a person's timeline and all that they have sent",
		Long: `Remove a person's timeline and all that they have sent up to now, for good.
Without --yes it only shows what would go. If it is interrupted, run it again, or leave it to the sink.
Other people's quotes and forwards, the source, Kafka, backups, exports and media files are not touched.`,
		Example: "  wfarchive erase --user alice\n  wfarchive erase --user alice --yes",
		GroupID: recordsGroup, Args: cobra.NoArgs,
	})
	cmd.Flags().Var(&oneID{&r.User}, "user", "the person to erase")
	yesFlag(cmd, &r)
	cobra.CheckErr(cmd.MarkFlagRequired("user"))
	return cmd
}

// oneID refuses a blank id, which an unset shell variable gives and which would
// mean all conversations, and a second id, which would silently replace the first.
type oneID struct{ id *string }

func (o *oneID) Set(id string) error {
	if strings.TrimSpace(id) == "" || *o.id != "" {
		return errors.New("give one id, once")
	}
	*o.id = id
	return nil
}

func (o *oneID) String() string { return *o.id }
func (*oneID) Type() string     { return "id" }

func conversationFlags(cmd *cobra.Command, r *lifecycle.Request) {
	cmd.Flags().Var(&oneID{&r.Chat}, "chat", "the private chat of two users, as `alice,bob`")
	cmd.Flags().Var(&oneID{&r.Group}, "group", "a group")
	cmd.Flags().Var(&oneID{&r.Channel}, "channel", "a channel")
	cmd.Flags().Var(&oneID{&r.Chatroom}, "chatroom", "a chatroom")
}

func yesFlag(cmd *cobra.Command, r *lifecycle.Request) {
	cmd.Flags().BoolVar(&r.Yes, "yes", false, "go ahead and remove; this cannot be undone")
}

func reasonFlag(cmd *cobra.Command, r *lifecycle.Request) {
	cmd.Flags().StringVar(&r.Reason, "reason", "", "`text` to keep in the ledger")
}

// deciding makes a command carry out a request. Its argument, if it has one, goes into a field.
func deciding(a *app.App, act lifecycle.Action, r *lifecycle.Request, argument *string, cmd *cobra.Command) *cobra.Command {
	reasonFlag(cmd, r)
	cmd.RunE = configured(a, func(ctx context.Context, cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			*argument = args[0]
		}
		report := newReporter(cmd)
		defer report.clear()
		outcome, err := a.Act(ctx, strings.TrimPrefix(cmd.CommandPath(), "wfarchive "), act, *r)
		if err != nil {
			return err
		}
		if report.outcome(outcome); !outcome.Decided || !r.Yes {
			return nil
		}
		return report.finish(ctx, a)
	})
	return cmd
}

func (r *reporter) outcome(o *lifecycle.Outcome) {
	if !o.Decided {
		r.note("This would %s, and remove %s now.", o.Decision.Summary, o.Removes)
	} else if r.note("Decision %s: %s.", o.Decision.ID, o.Decision.Summary); o.Removes != (removal.Tally{}) {
		r.note("Removing %s.", o.Removes)
	}
	if o.Held != (removal.Tally{}) {
		r.note("Holds keep %s, which go when the holds are lifted: see `wfarchive hold list`.", o.Held)
	}
	for _, note := range o.Notes {
		r.note("%s", note)
	}
	if !o.Decided {
		r.note("Nothing was changed. Add --yes to go ahead; it cannot be undone.")
	}
}

func (r *reporter) finish(ctx context.Context, a *app.App) error {
	store, err := a.Archive(ctx)
	if err != nil {
		return err
	}
	result, err := lifecycle.Finish(ctx, store, r.showStatus)
	if result.Overtaken {
		r.note("A hold was placed meanwhile. It keeps what had not gone by then, so less may have been removed: see `wfarchive hold list`.")
	}
	switch {
	case err != nil:
		return fmt.Errorf("the decision stands and readers obey it, but the tables are not yet rewritten (%w): a running sink finishes that, and the decision need not be made again", err)
	case result.Finished:
		r.note("Done: the tables hold nothing that is removed.")
	default:
		r.note("Readers no longer see what is removed. Messages that a hold may cover stay in the tables until the sink has caught up; it then removes the rest.")
	}
	return nil
}

func listDecisions(a *app.App, use, short string, list lifecycle.Listing, none string) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: configured(a, func(ctx context.Context, cmd *cobra.Command, _ []string) error {
		desk, err := a.Desk(ctx)
		if err != nil {
			return err
		}
		entries, err := list(desk, ctx)
		switch {
		case err != nil:
			return err
		case asJSON:
			return json.NewEncoder(cmd.OutOrStdout()).Encode(entries)
		case len(entries) == 0:
			_, err := fmt.Fprintln(cmd.OutOrStdout(), none)
			return err
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tWHEN\tBY\tDECISION")
		for _, e := range entries {
			if e.Reason != "" {
				e.Summary += fmt.Sprintf(", for %q", e.Reason)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", e.ID, e.At.Local().Format(time.DateTime), e.Actor, e.Summary)
		}
		return table.Flush()
	})}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
