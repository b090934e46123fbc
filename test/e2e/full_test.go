//go:build full

package e2e

import (
	"debug/elf"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

var update = flag.Bool("update", false, "record "+javaPartitionsFile+" again")

func TestFullOnRealKafka(t *testing.T) {
	t.Parallel()
	kafka := rig.StartKafka(t, rig.KafkaOptions{Kind: rig.RealKafka})

	t.Run("the recorded partitions are the Java client's", func(t *testing.T) {
		t.Parallel()
		kafka.CreateTopic(t, "java", javaPartitionCount, nil)
		var input, recording strings.Builder
		for n := range javaKeyCount {
			fmt.Fprintf(&input, "%s\tvalue\n", javaKey(n))
		}
		producer := rig.Java(rig.KafkaJars(t), rig.QuickJVM, "org.apache.kafka.tools.ConsoleProducer",
			"--bootstrap-server", kafka.Bootstrap(), "--topic", "java", "--reader-property", "parse.key=true")
		producer.Stdin = strings.NewReader(input.String())
		rig.Output(t, producer)

		picked := partitionsIn(t, kafka, "java")
		if *update {
			for n := range javaKeyCount {
				fmt.Fprintln(&recording, picked[javaKey(n)])
			}
			require.NoError(t, os.WriteFile(javaPartitionsFile, []byte(recording.String()), 0o644))
		}
		require.Equal(t, picked, javaPartitions(t))
	})

	t.Run("a backlog of 500,000 events drains in 64 MB", func(t *testing.T) {
		t.Parallel()
		const events, perTransaction = 500_000, 10
		env := ownPostgresEnv(t, kafka, nil)
		env.Release = true
		require.Zero(t, env.StartStreaming().Stop())
		env.DB.Exec("ALTER TABLE outbox DROP CONSTRAINT outbox_pkey")
		for range events / perTransaction {
			insertKilobytes(env, perTransaction)
		}
		relay := env.Start()
		waitForCount(t, env, relay, events)
		requireSmall(t, relay)
		require.Zero(t, relay.Stop())
		require.Equal(t, events, kafka.Count(t, env.Topic))
	})

	t.Run("retained WAL falls back after 1 GB in another database", func(t *testing.T) {
		t.Parallel()
		requireQuietOutboxReleasesWAL(t, kafka, 1024)
	})
}

func TestFullComposeFileIsValid(t *testing.T) {
	t.Parallel()
	installed := rig.Conda(t, "docker-compose", "docker-compose")
	rig.Output(t, exec.Command(filepath.Join(installed, "bin", "docker-compose"), "--file", rig.RepoPath(t, "docker-compose.yml"), "config", "--quiet"))
}

func TestFullDockerfileBuildsAStaticBinaryForAnyUserAndInterface(t *testing.T) {
	t.Parallel()
	dockerfile := readFile(t, rig.RepoPath(t, "Dockerfile"))
	instruction := func(pattern string) string {
		match := regexp.MustCompile("(?m)^" + pattern + "$").FindStringSubmatch(dockerfile)
		require.NotNil(t, match, pattern)
		return match[1]
	}
	require.NotEqual(t, "0", instruction(`USER (\d+):\d+`))
	require.Contains(t, readFile(t, rig.RepoPath(t, "go.mod")), "\ngo "+instruction(`FROM golang:(\S+) AS build`))

	out := t.TempDir()
	build := exec.Command("sh", "-c", strings.ReplaceAll(instruction(`RUN (.*go build.*)`), "/out/", out+"/"))
	build.Dir, build.Env = rig.RepoPath(t), append(os.Environ(), "VERSION=v9.8.7")
	rig.Output(t, build)
	binary := filepath.Join(out, "cdc-relay")
	require.Contains(t, rig.Output(t, exec.Command(binary, "version")), "v9.8.7")
	config := exec.Command(binary, "config")
	config.Env = []string{instruction(`ENV (.*)`)}
	require.Regexp(t, `listen: ['"]?:9654`, rig.Output(t, config))
	if runtime.GOOS == "linux" {
		file, err := elf.Open(binary)
		require.NoError(t, err)
		defer file.Close()
		require.Nil(t, file.Section(".interp"), "an image built from scratch has no loader")
	}
}
