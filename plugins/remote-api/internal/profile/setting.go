package profile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// Setting is a value that may read ${VARIABLES}: the first alternative whose variables are all set.
type Setting []string

// UnmarshalYAML reads one alternative or a list of them.
func (s *Setting) UnmarshalYAML(node *yaml.Node) error {
	alternatives := []string{node.Value}
	if node.Kind != yaml.ScalarNode && (node.Decode(&alternatives) != nil || len(alternatives) == 0) {
		return errors.New("want a string, or a list of alternatives")
	}
	for _, alternative := range alternatives {
		if strings.Contains(variable.ReplaceAllString(alternative, ""), "$") {
			return errors.New("write a variable as ${NAME}; for a default, give a list of alternatives")
		}
	}
	*s = alternatives
	return nil
}

// Variables names the variables that the setting may read.
func (s Setting) Variables() []string {
	var names []string
	for _, match := range variable.FindAllStringSubmatch(strings.Join(s, " "), -1) {
		if !slices.Contains(names, match[1]) {
			names = append(names, match[1])
		}
	}
	return names
}

// Resolve returns the setting's value.
func (s Setting) Resolve(getenv func(string) string) (string, error) {
	for _, alternative := range s {
		complete := true
		value := variable.ReplaceAllStringFunc(alternative, func(reference string) string {
			value := getenv(strings.Trim(reference, "${}"))
			complete = complete && value != ""
			return value
		})
		if complete {
			return value, nil
		}
	}
	return "", fmt.Errorf("%s is not set", strings.Join(s.Variables(), " or "))
}
