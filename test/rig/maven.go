package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// MavenJars resolves artifacts, written group:artifact:version, with all that they need at run time. It returns a
// directory of jars in the cache. Where two need different versions of a library, name the one you want.
func MavenJars(t T, name string, artifacts ...string) string {
	t.Helper()
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		if len(parts) != 3 {
			t.Fatalf("%q is not group:artifact:version", artifact)
		}
		fmt.Fprintf(&dependencies,
			"<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>",
			parts[0], parts[1], parts[2])
	}
	pom := `<project><modelVersion>4.0.0</modelVersion><groupId>cdc-relay</groupId><artifactId>rig</artifactId>` +
		`<version>0</version><packaging>pom</packaging><dependencies>` + dependencies.String() + `</dependencies></project>`
	digest := sha256.Sum256([]byte(pom))
	return Cached(t, fmt.Sprintf("%s-%x", name, digest[:4]), func(dir string) {
		t.Logf("resolving %s with Maven into %s", name, dir)
		Output(t, exec.Command("mvn", "--batch-mode", "--quiet", "--file", WriteFile(t, "pom.xml", pom),
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
			"-DexcludeArtifactIds=slf4j-reload4j", // Kafka 3 would log through it, not through the rig's choice
			"-DincludeScope=runtime", "-DoutputDirectory="+dir))
	})
}

// QuickJVM holds flags that trade peak speed for a quick start and little memory.
var QuickJVM = []string{"-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xshare:auto"}

// Java prepares a JVM, from $JAVA_HOME or the PATH, with every jar of a directory on its class path.
func Java(jars string, flags []string, mainClassAndArgs ...string) *exec.Cmd {
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", "java")
	}
	return exec.Command(java, slices.Concat(flags, []string{"-cp", filepath.Join(jars, "*")}, mainClassAndArgs)...)
}
