package app

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"wfarchive/internal/config"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/ledger"
)

func TestManyGoroutinesShareEachServer(t *testing.T) {
	a := &App{Config: config.New()}
	a.Config.ClickHouseURL, a.Config.StreamURL = testenv.ClickHouse(t), "file://"+t.TempDir()
	defer a.Close()
	services := make([]ledger.Service, 4)
	var callers errgroup.Group
	for i := range services {
		callers.Go(func() (err error) {
			if services[i], err = a.Ledger(t.Context()); err != nil {
				return err
			}
			_, holdErr := services[i].AddHold(t.Context(), ledger.Request{User: fmt.Sprint("id:user", i)})
			_, statusErr := a.Status(t.Context())
			return errors.Join(holdErr, statusErr, a.Audit(t.Context(), "hold add", nil))
		})
	}
	require.NoError(t, callers.Wait())
	for _, service := range services {
		require.Same(t, services[0].Archive, service.Archive)
		require.Same(t, services[0].Stream, service.Stream)
	}
	holds, err := services[0].Holds(t.Context())
	require.NoError(t, err)
	require.Len(t, holds, len(services))
}
