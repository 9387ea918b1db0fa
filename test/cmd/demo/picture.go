package main

import (
	"bytes"
	"fmt"
	"html"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/test/shop"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

const (
	columns    = 100
	cellWidth  = 8.45
	lineHeight = 18
	margin     = 16
)

var palette = map[string]string{"2": "#8b949e", "31": "#ff7b72", "32": "#56d364", "33": "#e3b341", "34": "#79c0ff", "35": "#d2a8ff", "36": "#56d4dd"}

// photograph runs three commands on a terminal, and draws what stays on the screen.
func photograph(shell *sandbox.Shell) []byte {
	shots := []scene{
		{command: "delete " + shop.Database, exit: 2}, {command: "doctor --machineset " + shop.Set + " --phase Deleting", exit: 2},
		{command: "doctor --upgrade", exit: 2},
	}
	var screens []string
	for _, shot := range shots {
		shown := shell.StartTerminal(columns, "oc", strings.Fields("machine "+shot.command)...).Wait().Exits(shot.exit)
		screens = append(screens, fmt.Sprintf("\x1b[1m$ oc machine %s\x1b[0m\n%s", shot.command, shown.Stdout))
	}
	return draw(sandbox.Screen(strings.Join(screens, "\n")))
}

func draw(lines []string) []byte {
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="14" fill="#e6edf3">
<rect width="100%%" height="100%%" rx="8" fill="#0d1117"/>
`, columns*cellWidth+2*margin, (len(lines)+lineBreaks(lines))*lineHeight+2*margin)
	row := 0
	for _, line := range lines {
		column, styles := 0, sandbox.Colour.FindAllStringSubmatch("\x1b[m"+line, -1)
		for i, span := range sandbox.Colour.Split(line, -1) {
			for text := []rune(span); len(text) > 0; {
				if column == columns {
					row, column = row+1, 0
				}
				n := min(len(text), columns-column)
				fmt.Fprintf(&svg, "<text xml:space=\"preserve\" x=\"%.1f\" y=\"%d\"%s>%s</text>\n",
					margin+float64(column)*cellWidth, margin+row*lineHeight+14, style(styles[i][1]), html.EscapeString(string(text[:n])))
				text, column = text[n:], column+n
			}
		}
		row++
	}
	return append(svg.Bytes(), "</svg>\n"...)
}

// lineBreaks counts the rows that long commands wrap onto.
func lineBreaks(lines []string) (count int) {
	for _, line := range lines {
		count += max(len([]rune(sandbox.Colour.ReplaceAllString(line, "")))-1, 0) / columns
	}
	return count
}

func style(attributes string) (svg string) {
	for attribute := range strings.SplitSeq(attributes, ";") {
		if attribute == "1" {
			svg += ` font-weight="bold"`
		} else if fill := palette[attribute]; fill != "" {
			svg += ` fill="` + fill + `"`
		}
	}
	return svg
}
