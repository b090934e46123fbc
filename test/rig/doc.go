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
// docs/development.md lists the variables that choose what the tests run on.
package rig
