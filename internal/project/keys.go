package project

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/text"
)

// reader turns a TOML value into what its flag takes.
type reader func(value any) ([]string, error)

func keys() map[string]reader {
	duration := one(`a duration with its unit, in quotes, such as "5s"`, func(s string) error {
		_, err := text.ParseDuration(s)
		return err
	})
	return map[string]reader{
		"backends": list(`["docker"]`, checkBackend), "capture": list(`["volume"]`, checkKind), "spare": list(`["sccache"]`, checkGlob),
		"deadline": duration, "grace": duration, "idle-timeout": duration, "kill-after": duration, "lease": duration,
		"keep-on-failure": duration, "linger": duration,
		"name":         one("text in quotes", func(string) error { return nil }),
		"fail-on-leak": truth, "quiet": truth,
	}
}

func readKey(key string, value any) ([]string, error) {
	read, known := keys()[key]
	if names := slices.Sorted(maps.Keys(keys())); !known {
		return nil, fmt.Errorf("there is no key %q%s\nthe keys are %s", key, text.Suggest(key, names), strings.Join(names, ", "))
	}
	values, err := read(value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return values, nil
}

func one(shape string, check func(string) error) reader {
	return func(value any) ([]string, error) {
		s, isText := value.(string)
		if s = strings.TrimSpace(s); !isText {
			return nil, errors.New("write " + shape)
		}
		return []string{s}, check(s)
	}
}

func list(example string, check func(string) error) reader {
	shape := "a list, such as " + example
	return func(value any) (values []string, err error) {
		items, isList := value.([]any)
		if !isList {
			return nil, errors.New("write " + shape)
		}
		for _, item := range items {
			read, err := one(shape, check)(item)
			if err != nil {
				return nil, err
			}
			values = append(values, read...)
		}
		return values, nil
	}
}

func truth(value any) ([]string, error) {
	if is, isTruth := value.(bool); isTruth {
		return []string{strconv.FormatBool(is)}, nil
	}
	return nil, errors.New("write true or false, with no quotes")
}

func checkBackend(name string) error {
	if !regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`).MatchString(name) {
		return fmt.Errorf("%q is not a backend's bare name, such as docker; only -b and variables can name an endpoint or a profile", name)
	}
	return nil
}

func checkKind(kind string) error {
	if kind != "volume" && kind != "image" {
		return fmt.Errorf("it takes volume and image, and not %q", kind)
	}
	return nil
}

func checkGlob(glob string) error { return contain.CheckSpare([]string{glob}) }
