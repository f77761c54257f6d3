package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/conversation"
	"wfarchive/internal/ledger"
	"wfarchive/sink"
)

func ledgerCommands(a *app.App) []*cobra.Command {
	list := listCommand(a, "ledger", "List every decision: releases, purges, periods, holds, erasures and the rest", ledger.Service.Ledger, decisionTable("The ledger is empty."))
	list.GroupID = recordsGroup
	return []*cobra.Command{retentionCommand(a), holdCommand(a), eraseCommand(a), list}
}

func retentionCommand(a *app.App) *cobra.Command {
	var r ledger.Request
	shown := decisionTable("No period is set: messages are kept for ever.")
	set := deciding(a, ledger.Service.SetRetention, &r, &r.Period, &cobra.Command{
		Use: "set PERIOD", Short: "Keep one conversation, or all others, for 90d, 7y or forever", Args: cobra.ExactArgs(1),
	})
	clear := deciding(a, ledger.Service.ClearRetention, &r, nil, &cobra.Command{
		Use: "clear", Short: "Take away one conversation's period, or the general one", Args: cobra.NoArgs,
	})
	for _, cmd := range []*cobra.Command{set, clear} {
		conversationFlags(cmd, &r.Name)
		yesFlag(cmd, &r)
	}
	cmd := listCommand(a, "retention", "Remove messages once they reach an age", ledger.Service.Retention, shown)
	cmd.GroupID, cmd.Example = recordsGroup, `  wfarchive retention set 7y
  wfarchive retention set 90d --group support --yes
  wfarchive retention set forever --chat alice,bob
  wfarchive retention clear --group support`
	cmd.AddCommand(set, clear, listCommand(a, "list", "List the periods in force", ledger.Service.Retention, shown))
	return cmd
}

func holdCommand(a *app.App) *cobra.Command {
	var r ledger.Request
	shown := decisionTable("No hold is in force.")
	add := deciding(a, ledger.Service.AddHold, &r, nil, &cobra.Command{
		Use: "add", Short: "Hold a person or a conversation, at once", Args: cobra.NoArgs,
	})
	lift := deciding(a, ledger.Service.LiftHold, &r, &r.Hold, &cobra.Command{
		Use: "lift [ID]", Short: "End a hold, and remove what only it kept", Args: cobra.MaximumNArgs(1),
	})
	for _, cmd := range []*cobra.Command{add, lift} {
		cmd.Flags().Var(&oneID{&r.User}, "user", "a person: their timeline and every message in it, sent or received")
		conversationFlags(cmd, &r.Name)
	}
	yesFlag(lift, &r)
	cmd := listCommand(a, "hold", "Keep a person's or a conversation's messages from retention and erasure", ledger.Service.Holds, shown)
	cmd.GroupID, cmd.Example = recordsGroup, `  wfarchive hold add --user alice --reason "case 2027-14"
  wfarchive hold lift --user alice --yes`
	cmd.AddCommand(add, lift, listCommand(a, "list", "List the holds in force", ledger.Service.Holds, shown))
	return cmd
}

func eraseCommand(a *app.App) *cobra.Command {
	var r ledger.Request
	cmd := deciding(a, ledger.Service.Erase, &r, nil, &cobra.Command{
		Use:   "erase --user NAME",
		Short: "Remove a person's timeline and all that they have sent",
		Long: `Remove a person's timeline and all that they have sent up to now, for good.
Without --yes it only shows what would go. If it is interrupted, run it again, or leave it to the sink.
Other people's quotes and forwards, the source, Kafka, backups, exports and Wildfire's media store are not touched.`,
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
		return errors.New("give one, once")
	}
	*o.id = id
	return nil
}

func (o *oneID) String() string { return *o.id }
func (*oneID) Type() string     { return "name" }

func conversationFlags(cmd *cobra.Command, name *conversation.Name) {
	cmd.Flags().Var(&oneID{&name.Chat}, "chat", "the private chat of two users, as `alice,bob`")
	cmd.Flags().Var(&oneID{&name.Group}, "group", "a group")
	cmd.Flags().Var(&oneID{&name.Channel}, "channel", "a channel")
	cmd.Flags().Var(&oneID{&name.Chatroom}, "chatroom", "a chatroom")
}

func yesFlag(cmd *cobra.Command, r *ledger.Request) {
	cmd.Flags().BoolVar(&r.Yes, "yes", false, "go ahead and remove; this cannot be undone")
}

func reasonFlag(cmd *cobra.Command, r *ledger.Request) {
	cmd.Flags().StringVar(&r.Reason, "reason", "", "`text` to keep in the ledger")
}

// deciding makes a command carry out a request. Its argument, if it has one, goes into a field.
func deciding(a *app.App, act ledger.Action, r *ledger.Request, argument *string, cmd *cobra.Command) *cobra.Command {
	reasonFlag(cmd, r)
	cmd.RunE = using(a, a.Ledger, func(ctx context.Context, cmd *output, service ledger.Service, args []string) error {
		if len(args) > 0 {
			*argument = args[0]
		}
		outcome, err := decide(ctx, a, cmd, service, act, *r)
		if err != nil || !outcome.Decided || !r.Yes {
			return err
		}
		return finishRemoval(ctx, cmd, service.Archive)
	})
	return cmd
}

// decide writes a command's request to the audit log, carries it out, and prints the outcome.
func decide(ctx context.Context, a *app.App, cmd *output, service ledger.Service, act ledger.Action, request ledger.Request) (*ledger.Outcome, error) {
	if err := a.Audit(ctx, strings.TrimPrefix(cmd.CommandPath(), "wfarchive "), request); err != nil {
		return nil, err
	}
	outcome, err := act(service, ctx, request)
	if err == nil {
		printOutcome(cmd, outcome)
	}
	return outcome, err
}

func printOutcome(cmd *output, o *ledger.Outcome) {
	printAbout(cmd.note, o.About)
	if !o.Decided {
		cmd.note("This would %s, and remove %s now.", o.Decision.Summary, o.Removes)
	} else {
		cmd.note("Decision %s: %s.", o.Decision.ID, o.Decision.Summary)
	}
	if o.Decided && o.Removes != (removal.Tally{}) {
		cmd.note("Removing %s.", o.Removes)
	}
	if o.Held != (removal.Tally{}) {
		cmd.note("Holds keep %s, which go when the holds are lifted: see `wfarchive hold list`.", o.Held)
	}
	for _, note := range o.Notes {
		cmd.note("%s", note)
	}
	if !o.Decided {
		cmd.note("Nothing was changed. Add --yes to go ahead; it cannot be undone.")
	}
}

func finishRemoval(ctx context.Context, cmd *output, store *archive.Archive) error {
	result, err := sink.FinishRemoval(ctx, store, cmd.report)
	if result.Overtaken {
		cmd.note("A hold was placed meanwhile. It keeps what had not gone by then, so less may have been removed: see `wfarchive hold list`.")
	}
	switch {
	case err != nil:
		return fmt.Errorf("the decision stands and readers obey it, but the tables are not yet rewritten (%w): a running sink finishes that, and the decision need not be made again", err)
	case result.Finished:
		return finishFiles(ctx, cmd, store)
	default:
		cmd.note("Readers no longer see what is removed. Messages that a hold may cover stay in the tables until the sink has caught up; it then removes the rest.")
	}
	return nil
}

func listCommand[T any](a *app.App, use, short string, list func(ledger.Service, context.Context) ([]T, error), shown table[T]) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: using(a, a.Ledger, func(ctx context.Context, cmd *output, service ledger.Service, _ []string) error {
		items, err := list(service, ctx)
		if err != nil {
			return err
		}
		return shown.print(cmd, items)
	})}
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

func decisionTable(empty string) table[ledger.Entry] {
	return table[ledger.Entry]{head: "ID\tWHEN\tBY\tDECISION", empty: empty, row: func(e ledger.Entry) string {
		for _, called := range e.Names {
			e.Summary += ", " + called.Label()
		}
		if e.Reason != "" {
			e.Summary += fmt.Sprintf(", for %q", e.Reason)
		}
		return strings.Join([]string{e.ID, e.At.Local().Format(time.DateTime), e.Actor, e.Summary}, "\t")
	}}
}
