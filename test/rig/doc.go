// Package rig starts private PostgreSQL servers, Kafka brokers and the real cdc-relay binary on loopback, for the
// tests, the demo and the benchmark. It leaves nothing behind, even when its own process is killed.
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	func TestOneEvent(t *testing.T) {
//		t.Parallel()
//		env := rig.NewEnv(t)
//		env.StartStreaming()
//		id := env.Insert("order-1", `{"total": 5}`)
//		records := env.Kafka.WaitRecords(t, 1, env.Topic)
//		require.Equal(t, id, rig.Header(records[0], "id"))
//	}
//
// A program that is not a test gets its [T] from [Run]. Whatever is started with a T ends with it.
//
// These variables choose what the tests run on:
//
//	RIG_POSTGRES  a major version, 14 to 18. Default: the newest that is installed, or else the newest to be had
//	RIG_KAFKA     fake (the default) for the in-process broker, or real for Apache Kafka
//	RIG_CACHE     where downloads are kept; see [CacheDir]
package rig
