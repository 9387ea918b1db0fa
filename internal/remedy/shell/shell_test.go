package shell

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

func TestBashReadsBackEveryWord(t *testing.T) {
	pieces := []string{"a", " ", "'", `"`, "$(true)", "`", `\`, "\n", "\x1b", "\xff", "é", "*", "~", "#", "!", ";", "=", "{a,b}", "\u202e"}
	random, words := rand.New(rand.NewPCG(1, 1)), []string{""}
	for range 500 {
		word := ""
		for range 1 + random.IntN(5) {
			word += pieces[random.IntN(len(pieces))]
		}
		words = append(words, word)
	}
	out, err := exec.Command("bash", "-c", Command([]string{"printf", `%s\0`}, words...)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("%v\n got %q\nwant %q", err, out, want)
	}
}

func TestAdminGoesByTheProgramAndNotByItsFlags(t *testing.T) {
	for want, cli := range map[string][]string{
		"oc adm drain":               {"oc"},
		"kubectl --context oc drain": {"kubectl", "--context", "oc"},
	} {
		if got := CLI(cli).Admin("drain"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
