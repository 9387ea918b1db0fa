// Package shell builds commands that are safe to paste.
package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var (
	plain     = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*$`)
	irregular = regexp.MustCompile(`[shxy]$`)
)

// Quote makes one shell word of s. Unprintable bytes are spelt out, so the word is safe on screen too.
func Quote(s string) string {
	if plain.MatchString(s) {
		return s
	}
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			fmt.Fprintf(&b, `\x%02x`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

// Command quotes and joins a program's leading words and its arguments.
func Command(program []string, args ...string) string {
	words := slices.Concat(program, args)
	for i, word := range words {
		words[i] = Quote(word)
	}
	return strings.Join(words, " ")
}

// CLI is kubectl or oc, and the flags that take it to one cluster.
type CLI []string

// OnMachine is a command of this plugin on one Machine.
func (cli CLI) OnMachine(verb string, machine model.Ref, flags ...string) string {
	return cli.Plugin(slices.Concat([]string{verb, machine.Name, "-n", machine.Namespace}, flags)...)
}

// Plugin is a command of this plugin, whose name has to come before the connection flags.
func (cli CLI) Plugin(args ...string) string {
	if len(cli) == 0 {
		cli = []string{"kubectl"}
	}
	return Command([]string{cli[0], "machine"}, slices.Concat(args, []string(cli[1:]))...)
}

// Admin is a command that kubectl has at its top, and oc under "adm".
func (cli CLI) Admin(args ...string) string {
	if len(cli) > 0 && cli[0] == "oc" {
		args = slices.Concat([]string{"adm"}, args)
	}
	return Command(cli, args...)
}

// On is a command on one object. It spells out the namespace and the API group, since a bare "machine" can mean either API.
func (cli CLI) On(verb string, object model.Ref, args ...string) string {
	var words []string
	if object.Namespace != "" {
		words = []string{"-n", object.Namespace}
	}
	return Command(cli, slices.Concat(words, []string{verb, resourceOf(object) + "/" + object.Name}, args)...)
}

// resourceOf uses the singular, which kubectl takes too, where the plural may be irregular.
func resourceOf(object model.Ref) string {
	name := strings.ToLower(object.Kind)
	if !irregular.MatchString(name) {
		name += "s"
	}
	return strings.TrimSuffix(name+"."+object.APIGroup, ".")
}
