// Package connect routes events to the bytes that Kafka Connect's transforms and converters would write.
package connect

// Pipeline describes the transforms and converters.
type Pipeline struct{}
