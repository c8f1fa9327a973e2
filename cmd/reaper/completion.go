package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// completeWord is how the scripts ask for candidates, so that they never go out of date.
const completeWord = "__complete"

var completionScripts = map[string]string{
	"bash": `_reaper() {
	local IFS=$'\n'
	COMPREPLY=($("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _reaper reaper
`,
	"zsh": `#compdef reaper
_reaper() {
	local -a found
	found=(${(f)"$(${words[1]} __complete "${(@)words[2,CURRENT]}")"})
	if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _reaper ]]; then _reaper "$@"; else compdef _reaper reaper; fi
`,
	"fish": `function __reaper_complete
	set -l current (commandline -ct)
	reaper __complete (commandline -opc)[2..] "$current"
end
complete -c reaper -f -n '__reaper_complete | string length -q' -a '(__reaper_complete)'
`,
}

func completionCommand() command {
	return command{
		name: "completion", operands: "SHELL",
		summary:  "Print the completion script for bash, zsh or fish.",
		examples: []string{"source <(reaper completion bash)", "reaper completion fish | source"},
		define: func(*pflag.FlagSet) action {
			return func(_ context.Context, _ *session, operands []string) error {
				if len(operands) != 1 || completionScripts[operands[0]] == "" {
					return usageError("name one shell: bash, zsh or fish")
				}
				_, err := fmt.Print(completionScripts[operands[0]])
				return err
			}
		},
	}
}

// complete prints the candidates for the last of the words.
func complete(words []string) {
	if len(words) == 0 || slices.Contains(words[:len(words)-1], "--") {
		return
	}
	c, previous, current := root(), "", words[len(words)-1]
	for _, word := range words[:len(words)-1] {
		if child, found := c.child(word); found {
			c = child
		}
		previous = word
	}
	for _, candidate := range candidates(c, previous, current) {
		if strings.HasPrefix(candidate, current) {
			fmt.Println(candidate)
		}
	}
}

func candidates(c command, previous, current string) (words []string) {
	switch {
	case previous == "-b" || previous == "--backend":
		return []string{"docker", "kubernetes", "msb", "process", "remote-api"}
	case previous == "--kind":
		return []string{"sandbox", "network", "volume", "image"}
	case previous == "--mode":
		return []string{"on", "sweep", "off"}
	case previous == "completion":
		return slices.Sorted(maps.Keys(completionScripts))
	case strings.HasPrefix(current, "-"):
		flags, _ := c.flags(newSession())
		flags.VisitAll(func(flag *pflag.Flag) { words = append(words, "--"+flag.Name) })
	default:
		return c.childNames()
	}
	return words
}
