package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/reaper/reaper/internal/text"
)

// show prints a result: as JSON, or for people through human.
func show[Result any](s *session, result Result, human func(*table)) error {
	s.progress.stop()
	screen := screenOf(os.Stdout)
	out := bufio.NewWriter(screen)
	if s.json {
		return errors.Join(writeJSON(out, result), out.Flush())
	}
	t := &table{out: out, screen: screen}
	human(t)
	t.flush()
	return out.Flush()
}

func writeJSON[Result any](out io.Writer, result Result) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

const gap = 2

// table aligns rows, and escapes whatever is in them.
type table struct {
	out    io.Writer
	screen screen
	rows   [][]string
	headed bool
	// least, if set, has the width to which each column may be cut, so that the rows fit tableWidth.
	least []int
}

const tableWidth = 120

func (t *table) header(cells ...string) {
	t.flush()
	t.row(cells...)
	t.headed = true
}

func (t *table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = cmp.Or(text.Printable(cell), "-")
	}
	t.rows = append(t.rows, escaped)
}

// line prints a sentence, and so starts a new table.
func (t *table) line(format string, args ...any) {
	t.flush()
	fmt.Fprintln(t.out, text.Printable(fmt.Sprintf(format, args...)))
}

// title is line, in bold.
func (t *table) title(format string, args ...any) {
	t.flush()
	fmt.Fprintln(t.out, t.screen.paint(bold, text.Printable(fmt.Sprintf(format, args...))))
}

func (t *table) flush() {
	widths := t.widths()
	for n, row := range t.rows {
		for i, cell := range row {
			cell, tone := cut(cell, widths[i]), tones[cell]
			if n == 0 && t.headed {
				tone = bold
			}
			fmt.Fprint(t.out, t.screen.paint(tone, cell))
			if i < len(row)-1 {
				fmt.Fprint(t.out, strings.Repeat(" ", widths[i]-runewidth.StringWidth(cell)+gap))
			}
		}
		fmt.Fprintln(t.out)
	}
	t.rows, t.headed, t.least = nil, false, nil
}

func (t *table) widths() (widths []int) {
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], runewidth.StringWidth(cell))
		}
	}
	if t.least == nil {
		return widths
	}
	excess, slack := gap*(len(widths)-1)-tableWidth, make([]int, len(widths))
	for i, width := range widths {
		excess, slack[i] = excess+width, width-t.least[i]
	}
	for ; excess > 0; excess-- {
		loosest := slices.Index(slack, slices.Max(slack))
		widths[loosest]--
		slack[loosest]--
	}
	return widths
}

// cut keeps the end of a path, and the start of anything else.
func cut(cell string, width int) string {
	if strings.HasPrefix(cell, "/") || strings.HasPrefix(cell, "~") {
		return runewidth.TruncatePrefix(cell, width, "…")
	}
	return runewidth.Truncate(cell, width, "…")
}

// because joins a reason and its detail, either of which may be empty.
func because[Reason ~string](reason Reason, detail string) string {
	if reason == "" || detail == "" {
		return string(reason) + detail
	}
	return string(reason) + ": " + detail
}

func yesOrNo(is bool) string {
	if is {
		return "yes"
	}
	return "no"
}
