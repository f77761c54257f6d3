package wildfiretest

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

var beijing = time.FixedZone("+08", 8*60*60)

func TestMidsAndShardsMatchWildfire(t *testing.T) {
	march := time.Date(2025, 3, 15, 12, 0, 0, 0, beijing)
	require.EqualValues(t, 476630640230432769, NewMid(march, 1, 1))
	require.True(t, march.Equal(schema.MidTime(476630640230432769)))
	require.Equal(t, 2, BodyShard(476630640230432769, beijing))
	require.Equal(t, 12, BodyShard(529452446515232769, beijing))
	require.Equal(t, 11, BodyShard(529452446515232769, time.UTC))
	for id, shard := range map[string]int{"userId1": 85, "张三": 105, "a😀": 4, "polygenelubricants": 0} {
		require.Equal(t, shard, wildfire.TimelineShard(id), id)
	}
	require.Zero(t, schema.FirstMid(time.Unix(0, 0)))
	require.EqualValues(t, math.MaxInt64, schema.FirstMid(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
}
