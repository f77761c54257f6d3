package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/config"
	"wfarchive/query/auditor"
)

func parseQuery(args string) (q auditor.Query, file string, err error) {
	settings := config.New()
	root := &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	root.PersistentFlags().AddFlagSet(settings.Flags())
	search := &cobra.Command{Use: "search", Run: func(_ *cobra.Command, words []string) { addTerms(&q, words...) }}
	queryFlags(search, &q)
	search.Flags().Bool("json", false, "")
	root.AddCommand(search)
	root.SetArgs(keepLeftOutWords(root, strings.Split(args, "|")))
	err = root.Execute()
	return q, settings.File, err
}

func TestArgumentsBecomeAQuery(t *testing.T) {
	for args, want := range map[string]auditor.Query{
		"search|天枢|-草稿|回扣 ":                          {Terms: "天枢 -草稿 回扣"},
		"search|--json|-cat|-hello|-a b|--user|-bob": {Terms: "-cat -hello -a b", User: "-bob"},
		"search|--|-5":                          {Terms: "-5"},
		"search|":                               {Terms: " "},
		"search|--words|-a|--words|b OR c|d":    {Words: "-a", Terms: "「b OR c」 d"},
		"search|--kind|image|--kind=video,file": {Kind: "image,video,file"},
	} {
		q, _, err := parseQuery(args)
		require.NoError(t, err, args)
		require.Equal(t, want, q, args)
	}
	for _, args := range []string{"-c|a.yaml|search|-x", "search|-x|-c|a.yaml", "search|-ca.yaml|-x", "search|-c=a.yaml|-x"} {
		q, file, err := parseQuery(args)
		require.NoError(t, err, args)
		require.Equal(t, []string{"-x", "a.yaml"}, []string{q.Terms, file}, args)
	}
	for _, args := range []string{"search|-user|bob", "search|--usr|bob", "search|--words|", "search|--sender|a|--sender|b"} {
		_, _, err := parseQuery(args)
		require.Error(t, err, args)
	}
}
