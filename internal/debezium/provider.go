package debezium

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"cdc-relay/internal/config"
)

// A reference needs a colon, so ${routedByValue} is none.
var reference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}`)

// The customary names of providers, for when no worker file declares them.
var customaryProviders = map[string]string{
	"env": "EnvVarConfigProvider", "file": "FileConfigProvider", "dir": "DirectoryConfigProvider", "directory": "DirectoryConfigProvider",
}

// resolve replaces the references to config providers in a value.
func resolve(value string, worker map[string]string) (string, error) {
	var problems []error
	resolved := reference.ReplaceAllStringFunc(value, func(text string) string {
		parts := reference.FindStringSubmatch(text)
		class, declared := worker["config.providers."+parts[1]+".class"]
		if !declared {
			class = customaryProviders[parts[1]]
		}
		found, err := provide(simpleName(class), parts[2], parts[3])
		if err != nil {
			problems = append(problems, fmt.Errorf("cannot resolve %s: %w", text, err))
		}
		return found
	})
	return resolved, errors.Join(problems...)
}

func provide(class, path, key string) (string, error) {
	switch class {
	case "EnvVarConfigProvider":
		if value, ok := os.LookupEnv(key); ok {
			return value, nil
		}
		return "", errors.New("the variable is not set")
	case "DirectoryConfigProvider":
		if filepath.Base(key) != key {
			return "", errors.New("the key must name a file in that directory")
		}
		content, err := readBytes(filepath.Join(path, key))
		return string(content), err
	case "FileConfigProvider":
		content, err := readBytes(path)
		if err != nil {
			return "", err
		}
		settings, err := parseProperties(decode(content, unicode.UTF8))
		if value, ok := settings[key]; ok || err != nil {
			return value, err
		}
		return "", errors.New("the file has no such key")
	}
	return "", errors.New("only the env, file and dir providers are supported; refer to the secret through one of them, or override it with a flag")
}

// excuseOverridden lets a file keep references that only Kafka Connect can resolve, such as those to Kubernetes secrets.
func excuseOverridden(connector, worker scope, given *config.Config) {
	database := connector.below("database.")
	if given.Postgres != "" {
		database.override("hostname", "port", "dbname", "user", "password", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword")
	} else if given.PostgresPasswordFile != "" {
		database.override("password")
	}
	for _, producer := range []scope{connector.below("producer.override."), worker.below("producer."), worker} {
		if given.Kafka != nil {
			producer.override("bootstrap.servers")
		}
		if given.KafkaPassword != "" || given.KafkaPasswordFile != "" {
			producer.override("sasl.jaas.config", "sasl.oauthbearer.client.credentials.client.secret")
		}
		if given.KafkaCA != "" {
			producer.override("ssl.truststore.certificates", "ssl.truststore.location", "ssl.truststore.password")
		}
		if given.KafkaCert != "" {
			producer.override("ssl.keystore.certificate.chain", "ssl.keystore.key", "ssl.keystore.location", "ssl.keystore.password", "ssl.key.password")
		}
	}
}

// simpleName drops a Java class's package.
func simpleName(class string) string {
	return strings.TrimSpace(class[strings.LastIndexByte(class, '.')+1:])
}
