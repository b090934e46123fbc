package debezium

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

func readBytes(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return content, err
}

// decode returns UTF-8. A byte order mark wins over the usual encoding.
func decode(content []byte, usual encoding.Encoding) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(usual.NewDecoder()), content) // replaces what it cannot decode
	return text
}

var kubernetesKind = regexp.MustCompile(`(?m)^\s*"?(kind|apiVersion)"?\s*:`)

// readConfig reads a connector's or a worker's config in any of its spellings.
func readConfig(path string) (map[string]string, error) {
	content, err := readBytes(path)
	if err != nil {
		return nil, err
	}
	var settings map[string]string
	switch text, extension := decode(content, unicode.UTF8), strings.ToLower(filepath.Ext(path)); {
	case kubernetesKind.Match(text) || extension == ".yaml" || extension == ".yml":
		settings, err = parseStrimzi(text)
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) || extension == ".json":
		settings, err = parseREST(text)
	default:
		settings, err = parseProperties(decode(content, charmap.ISO8859_1)) // as Kafka Connect reads them
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return settings, nil
}

func parseProperties(text []byte) (map[string]string, error) {
	// The library would end a continued line at the LF of a CRLF.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
	if err != nil {
		return nil, err
	}
	return parsed.Map(), nil
}

// parseREST reads the body of a POST, which wraps the config, or of a PUT, which is the bare config.
func parseREST(text []byte) (map[string]string, error) {
	var members map[string]json.RawMessage
	var syntax *json.SyntaxError
	if err := json.Unmarshal(text, &members); errors.As(err, &syntax) {
		return nil, fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	} else if err != nil {
		return nil, errors.New("it is not a JSON object")
	}
	if wrapped := members["config"]; wrapped != nil {
		name := members["name"]
		members = map[string]json.RawMessage{}
		if json.Unmarshal(wrapped, &members) != nil || members == nil {
			return nil, errors.New("config is not a JSON object")
		}
		if name != nil {
			members["name"] = name
		}
	}
	settings := map[string]string{}
	for name, raw := range members {
		value := string(raw)
		switch raw[0] {
		case 'n':
			continue
		case '{', '[':
			return nil, notScalar(name)
		case '"':
			_ = json.Unmarshal(raw, &value) // already found valid
		}
		settings[name] = value
	}
	return settings, nil
}

func notScalar(name string) error {
	return fmt.Errorf("%s must be a string, a number or a boolean; write a list with commas", name)
}

// parseStrimzi reads the one KafkaConnector among a file's Kubernetes resources.
func parseStrimzi(text []byte) (map[string]string, error) {
	var settings map[string]string
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var resource struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     yaml.Node
		}
		var spec struct {
			Class  string
			Config map[string]yaml.Node
		}
		switch err := decoder.Decode(&resource); {
		case errors.Is(err, io.EOF) && settings == nil:
			return nil, errors.New("it holds no resource of kind KafkaConnector")
		case errors.Is(err, io.EOF):
			return settings, nil
		case err != nil:
			return nil, err
		case resource.Kind != "KafkaConnector":
			continue
		case settings != nil:
			return nil, errors.New("it holds more than one KafkaConnector; a relay replaces one")
		}
		if err := resource.Spec.Decode(&spec); err != nil {
			return nil, err
		}
		settings = map[string]string{}
		for name, node := range spec.Config {
			var value *string
			if node.Decode(&value) != nil {
				return nil, notScalar(name)
			} else if value != nil {
				settings[name] = *value
			}
		}
		settings["name"], settings["connector.class"] = resource.Metadata.Name, spec.Class
	}
}
