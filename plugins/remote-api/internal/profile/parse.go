package profile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/reaper/reaper/internal/text"
)

// MaxSize is the most that a profile may hold.
const MaxSize = 256 << 10

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s+)?(?:line (\d+): )?([^\n]*)`)

// Parse reads a profile. Its errors begin with FILE:LINE.
func Parse(file string, data []byte) (*Profile, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s:1: a profile is at most %d KiB", file, MaxSize>>10)
	}
	source, err := text.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s:1: %w", file, err)
	}
	// Text that is copied from a web page has no-break spaces.
	p := &parser{file: file, source: strings.ReplaceAll(source, "\u00a0", " "), lines: map[string]int{}}
	root, err := p.document()
	if err != nil {
		return nil, err
	}
	profile := defaults()
	if err := p.decode(root, reflect.ValueOf(profile).Elem(), ""); err != nil {
		return nil, err
	}
	if key, cause := profile.firstFault(); cause != "" {
		return nil, p.fault(key, cause)
	}
	return profile, nil
}

// parser decodes key by key, which yaml.Unmarshal cannot, to know each key's line.
type parser struct {
	file, source string
	lines        map[string]int
}

func (p *parser) document() (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(p.source)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s:1: the profile is empty", p.file)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, p.syntaxFault(err)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second document begins; a file holds one profile", p.file, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func (p *parser) decode(node *yaml.Node, into reflect.Value, key string) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.ShortTag() == "!!null" {
		return nil
	}
	if custom, ok := into.Addr().Interface().(yaml.Unmarshaler); ok {
		if err := custom.UnmarshalYAML(node); err != nil {
			return p.fault(key, err.Error())
		}
		return nil
	}
	switch into.Kind() {
	case reflect.Struct, reflect.Map:
		return p.decodeMembers(node, into, key)
	case reflect.Slice:
		return p.decodeElements(node, into, key)
	default:
		return p.decodeScalar(node, into, key)
	}
}

func (p *parser) decodeScalar(node *yaml.Node, into reflect.Value, key string) error {
	if quoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0; quoted && into.Kind() != reflect.String {
		node = &yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}
	}
	fraction := into.Kind() == reflect.Int && node.ShortTag() == "!!float"
	if fraction || node.Decode(into.Addr().Interface()) != nil {
		return p.fault(key, "want "+describe(into))
	}
	return nil
}

func (p *parser) decodeElements(node *yaml.Node, into reflect.Value, key string) error {
	elements := node.Content
	if node.Kind != yaml.SequenceNode {
		elements = []*yaml.Node{node}
	}
	into.Set(reflect.MakeSlice(into.Type(), len(elements), len(elements)))
	for i, element := range elements {
		p.lines[key] = element.Line
		if err := p.decode(element, into.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) decodeMembers(node *yaml.Node, into reflect.Value, parent string) error {
	if node.Kind != yaml.MappingNode {
		return p.fault(parent, "want keys and values")
	}
	var members map[string]yaml.Node // The library resolves merges, and refuses repeated keys.
	if err := node.Decode(&members); err != nil {
		return p.syntaxFault(err)
	}
	keyOf := func(name string) string { return strings.TrimPrefix(parent+"."+name, ".") }
	for pair := range slices.Chunk(node.Content, 2) {
		p.lines[keyOf(pair[0].Value)] = pair[0].Line
	}
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(into.Type()))
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		member := members[name]
		if err := p.decodeMember(&member, into, name, keyOf(name)); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) decodeMember(node *yaml.Node, into reflect.Value, name, key string) error {
	if into.Kind() == reflect.Map {
		value := reflect.New(into.Type().Elem()).Elem()
		err := p.decode(node, value, key)
		into.SetMapIndex(reflect.ValueOf(name).Convert(into.Type().Key()), value)
		return err
	}
	var known []string
	for field, value := range into.Fields() {
		if field.Tag.Get("yaml") == name {
			return p.decode(node, value, key)
		}
		known = append(known, field.Tag.Get("yaml"))
	}
	return p.fault(key, "unknown key; the keys here are "+strings.Join(known, ", "))
}

func describe(value reflect.Value) string {
	switch value.Interface().(type) {
	case time.Duration:
		return "a duration with its unit, such as 30s"
	case int:
		return "a whole number"
	case float64:
		return "a number"
	case bool:
		return "true or false"
	}
	return "a string"
}

// fault blames the key's line or, if the key is missing, its section's.
func (p *parser) fault(key, cause string) error {
	line := 1
	for at := key; at != ""; at = at[:max(0, strings.LastIndex(at, "."))] {
		if found, ok := p.lines[at]; ok {
			line = found
			break
		}
	}
	return fmt.Errorf("%s:%d: %s", p.file, line, text.Printable(strings.TrimPrefix(key+": "+cause, ": ")))
}

func (p *parser) syntaxFault(err error) error {
	line, cause := 1, err.Error()
	if parts := yamlError.FindStringSubmatch(cause); parts != nil {
		line, _ = strconv.Atoi(parts[1])
		cause = parts[2]
	}
	line = max(line, 1)
	if lines := strings.Split(p.source, "\n"); line <= len(lines) {
		switch culprit := strings.TrimLeft(lines[line-1], " "); {
		case strings.HasPrefix(culprit, "\t"):
			cause = "indent with spaces, not tabs"
		case strings.HasPrefix(culprit, "```"):
			cause = "take out the ``` lines around it"
		}
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", p.file, line, text.Printable(cause))
}
