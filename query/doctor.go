package query

import (
	"context"
	"errors"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/internal/im"
	"wfarchive/query/cache"
)

const checkTimeout = 5 * time.Second

// CheckRedis tells whether Redis answers, and whether it can make room when it is full.
// It finds nothing if no Redis is set.
func CheckRedis(ctx context.Context, rawURL string) []fault.Finding {
	if rawURL == "" {
		return nil
	}
	const check = "Redis"
	client, err := cache.Dial(rawURL)
	if err != nil {
		return []fault.Finding{fault.FindingOf(check, err, "correct WFARCHIVE_REDIS_URL")}
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := client.Ping(ctx).Err(); err != nil {
		return []fault.Finding{fault.FindingOf(check, err, "start Redis, or correct WFARCHIVE_REDIS_URL")}
	}
	memory := fault.Finding{Check: "Redis memory", Detail: "bounded, and evicts when full"}
	switch info := client.InfoMap(ctx, "memory"); {
	case info.Err() != nil:
		memory.Verdict, memory.Detail = fault.Unchecked, info.Err().Error()
	case info.Item("Memory", "maxmemory") == "0" || info.Item("Memory", "maxmemory_policy") == "noeviction":
		memory.Verdict, memory.Detail = fault.Warning, "Redis does not evict, so only expiry bounds the cache"
		memory.Fix = "redis-cli CONFIG SET maxmemory 1gb maxmemory-policy volatile-lru"
	}
	return []fault.Finding{{Check: check, Detail: "answers at " + client.Options().Addr}, memory}
}

// CheckIM tells whether the IM server's admin API answers and accepts the secret.
func CheckIM(ctx context.Context, adminURL, secret string) []fault.Finding {
	finding := fault.Finding{Check: "IM admin API", Fix: "set WFARCHIVE_IM_ADMIN_URL to http://host:18080, and WFARCHIVE_IM_SECRET to its http.admin.secret_key"}
	if adminURL == "" {
		finding.Verdict, finding.Detail = fault.Warning, "not set, so users' requests are refused"
		return []fault.Finding{finding}
	}
	client, err := im.New(adminURL, secret)
	if err == nil {
		err = client.Check(ctx)
	}
	switch failure, _ := errors.AsType[*im.Error](err); {
	case err == nil:
		finding.Detail, finding.Fix = "accepts the secret", ""
	case failure != nil && failure.RateLimited():
		finding.Verdict, finding.Detail, finding.Fix = fault.Unchecked, err.Error(), ""
	default:
		finding.Verdict, finding.Detail = fault.Failed, err.Error()
	}
	return []fault.Finding{finding}
}
