package main

import (
	"fmt"
	"io"
	"os"

	"github.com/fatih/color"
	"github.com/mattn/go-colorable"
	"golang.org/x/term"

	"github.com/reaper/reaper/internal/text"
)

const bold = color.Bold

// tones has the words that are coloured where they fill a cell.
var tones = map[string]color.Attribute{
	"running": color.FgGreen, "yes": color.FgGreen, "removed": color.FgGreen, "reaped": color.FgGreen,
	"dead": color.FgYellow, "ended": color.FgYellow, "unknown": color.FgYellow, "spared": color.FgYellow, "would remove": color.FgYellow,
	"failed": color.FgRed, "incomplete": color.FgRed, "no": color.FgRed,
}

// screen is an output stream, and whether it takes colour.
type screen struct {
	io.Writer
	coloured bool
}

func screenOf(file *os.File) screen {
	if !isTerminal(file) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return screen{Writer: file}
	}
	return screen{colorable.NewColorable(file), true}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (s screen) paint(tone color.Attribute, words string) string {
	if !s.coloured || tone == color.Reset {
		return words
	}
	brush := color.New(tone)
	brush.EnableColor()
	return brush.Sprint(words)
}

// say prints one line of reaper's own on standard error.
func say(tone color.Attribute, line string) {
	s := screenOf(os.Stderr)
	fmt.Fprintln(s, s.paint(tone, "reaper:"), text.Printable(line))
}

func warn(line string) { say(color.FgYellow, "warning: "+line) }
