package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize = 1 << 20
	maxValues   = 20_000 // with aliases expanded
)

// file is a parsed YAML file. It is decoded value by value, so that each mistake has a line and a name, and so that
// a value means the same here as in a flag.
type file struct {
	path     string
	root     *yaml.Node // nil if there is nothing to apply
	values   int
	mistakes *Mistakes
}

func readFile(path string, mistakes *Mistakes) file {
	if path == "" {
		return file{}
	}
	root, err := parseFile(path)
	if err != nil {
		mistakes.Addf(path, "%v", err)
	}
	return file{path: path, root: root}
}

func parseFile(path string) (*yaml.Node, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer source.Close()
	content, err := io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("larger than %v", Size(maxFileSize))
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%w (indent with plain spaces, not tabs, and quote a value that starts with a symbol)", err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d starts a second YAML document; a file configures one relay", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func (f file) apply(cfg *Config, mistakes *Mistakes) {
	if f.root == nil {
		return
	}
	f.mistakes = mistakes
	f.decode(f.root, reflect.ValueOf(cfg).Elem(), "")
	if f.values > maxValues {
		mistakes.Addf(f.path, "more than %d values", maxValues)
	}
}

func (f *file) mistake(node *yaml.Node, name string, err error) {
	if err != nil {
		f.mistakes.Addf(strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", f.path, node.Line, name), ": "), "%v", err)
	}
}

// visit follows an alias. It returns nil for a node without a value, and for all nodes past the limit.
func (f *file) visit(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if f.values++; f.values > maxValues || isNull(node) {
		return nil
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (f *file) decode(node *yaml.Node, target reflect.Value, name string) {
	if node = f.visit(node); node == nil {
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	_, decodesItself := target.Addr().Interface().(yaml.Unmarshaler)
	switch kind := target.Kind(); {
	case decodesItself, kind == reflect.Map:
		f.mistake(node, name, node.Decode(target.Addr().Interface()))
	case kind == reflect.Struct && node.Kind == yaml.MappingNode:
		f.decodeSettings(node, target, name)
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			f.decode(item, target.Index(i), fmt.Sprintf("%s[%d]", name, i))
		}
	case node.Kind == yaml.ScalarNode && name != "":
		f.mistake(node, name, parseInto(target, node.Value))
	case kind == reflect.Struct:
		f.mistake(node, name, errors.New("expected lines of the form name: value"))
	case kind == reflect.Slice:
		f.mistake(node, name, errors.New("expected a list, each item after a dash"))
	default:
		f.mistake(node, name, errors.New("expected one value; put it in quotes if it starts with { or [, or holds a colon"))
	}
}

func (f *file) decodeSettings(mapping *yaml.Node, owner reflect.Value, ownerName string) {
	settings := settingsOf(owner.Type())
	names := make([]string, len(settings))
	for i, setting := range settings {
		names[i] = setting.Name
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].ShortTag() == "!!merge" {
			f.decode(pair[1], owner, ownerName)
		}
	}
	lines := map[int]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], f.visit(pair[1])
		if f.values > maxValues {
			return
		}
		name := strings.TrimPrefix(ownerName+"."+key.Value, ".")
		spelling := fold(key.Value)
		i := slices.IndexFunc(names, func(name string) bool { return fold(name) == spelling })
		switch {
		case key.ShortTag() == "!!merge":
		case i < 0 && len(names) == 0:
			f.mistake(key, name, errors.New("unknown setting"))
		case i < 0:
			f.mistake(key, name, fmt.Errorf("unknown setting; the nearest is %s", Nearest(key.Value, names)))
		case lines[i] != 0:
			f.mistake(key, name, fmt.Errorf("already set on line %d", lines[i]))
		default:
			lines[i] = key.Line
			if value != nil {
				f.decodeSetting(value, settings[i], owner, name)
			}
		}
	}
}

func (f *file) decodeSetting(node *yaml.Node, setting Setting, owner reflect.Value, name string) {
	target := setting.in(owner)
	if node.Kind == yaml.ScalarNode && target.Kind() != reflect.Pointer {
		f.mistake(node, name, setting.set(owner, node.Value))
		return
	}
	f.decode(node, target, name)
	if texts, isList := target.Interface().([]string); isList {
		f.mistake(node, name, setting.set(owner, texts...))
	}
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// fold makes message-prefix, message_prefix and MessagePrefix one name.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }
