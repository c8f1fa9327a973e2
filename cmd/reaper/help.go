package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"
)

const helpWidth = 100

func (s *session) printHelp(w io.Writer, path []command) {
	c := path[len(path)-1]
	operands := c.operands
	if c.define == nil {
		operands = cmp.Or(operands, "COMMAND")
	}
	fmt.Fprintf(w, "%s\n\nUsage: %s\n", c.summary, strings.TrimSpace(pathName(path)+" "+operands))
	if c.details != "" {
		fmt.Fprintf(w, "\n%s\n", c.details)
	}
	if len(c.children) > 0 {
		fmt.Fprint(w, "\nCommands:\n")
		columns := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
		for _, child := range c.children {
			fmt.Fprintf(columns, "  %s\t%s\n", child.name, child.summary)
		}
		columns.Flush()
	}
	if flags, _ := c.ownFlags(); flags.HasFlags() {
		fmt.Fprintf(w, "\nFlags:\n%s", usages(flags))
	}
	fmt.Fprintf(w, "\nFlags of every command:\n%s", usages(s.flags))
	if len(c.examples) > 0 {
		fmt.Fprintf(w, "\nExamples:\n  %s\n", strings.Join(c.examples, "\n  "))
	}
}

// usages leaves out the value that a switch could be given.
func usages(flags *pflag.FlagSet) string {
	const optional = "[=true|false]"
	return strings.ReplaceAll(flags.FlagUsagesWrapped(helpWidth), optional, strings.Repeat(" ", len(optional)))
}
