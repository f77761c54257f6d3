package stack

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"

	"wfarchive/internal/engine"
	"wfarchive/internal/freeport"
)

// Any test that can start servers can also be their ClickHouse.
// The engine calls back into Go, which waits until every package is initialised.
// So a child runs it later, when the test parses the first of its arguments.
func init() {
	if os.Getenv(engine.ChildVariable) == "" {
		engine.RunIfChild()
		return
	}
	flag.Func("path", "the engine's folder", func(string) error {
		engine.RunIfChild()
		return nil
	})
}

// StartClickHouse starts the embedded engine as a server, with this package's
// Password. Set opts.Port only if opts.Config must name it, as for shards.
func StartClickHouse(ctx context.Context, opts engine.Options) (*Server, error) {
	if err := engine.Fetch(ctx, os.Stderr); err != nil {
		return nil, err
	}
	return start(ctx, "clickhouse", 1, func(s *Server) error {
		opts.DataDir, opts.Password = s.dir, Password
		opts.Port = cmp.Or(opts.Port, s.ports[0].Number)
		s.ports[0].Number = opts.Port
		s.url = fmt.Sprintf("clickhouse://%s:%s@%s/%s", engine.User, Password, freeport.Addr(opts.Port), engine.Database)
		s.launch = func(ctx context.Context) (instance, error) {
			ctx, cancel := context.WithTimeout(ctx, startTimeout)
			defer cancel()
			return engine.Start(ctx, opts)
		}
		return nil
	})
}
