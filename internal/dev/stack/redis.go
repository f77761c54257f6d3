package stack

import (
	"context"
	"path/filepath"
	"strconv"

	"github.com/redis/go-redis/v9"

	"wfarchive/internal/freeport"
)

const redisPackage = "redis-server=8.8.0"

// RedisDatabases is how many numbered databases Redis has, so that each test can take one.
const RedisDatabases = 256

// StartRedis starts Redis with no persistence, then args.
func StartRedis(ctx context.Context, args ...string) (*Server, error) {
	bin, err := Conda(ctx, redisPackage)
	if err != nil {
		return nil, err
	}
	return StartProgram(ctx, "redis", 1, func(_ string, ports []freeport.Port) (Program, error) {
		return Program{
			URL: "redis://:" + Password + "@" + ports[0].Addr() + "/0",
			Command: append([]string{
				filepath.Join(bin, "redis-server"), "--bind", "127.0.0.1", "--port", strconv.Itoa(ports[0].Number),
				"--requirepass", Password, "--save", "", "--databases", strconv.Itoa(RedisDatabases),
			}, args...),
			Ready: func(ctx context.Context) error {
				client := redis.NewClient(&redis.Options{Addr: ports[0].Addr(), Password: Password})
				defer client.Close()
				return client.Ping(ctx).Err()
			},
		}, nil
	})
}
