package debezium

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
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
	return "", errors.New("only the env, file and dir providers are supported; mount the secret and refer to it through one of them")
}

// simpleName drops a Java class's package.
func simpleName(class string) string {
	return strings.TrimSpace(class[strings.LastIndexByte(class, '.')+1:])
}
