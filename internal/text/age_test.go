package text

import "testing"

func TestAges(t *testing.T) {
	for given, want := range map[string]string{"90m": "90m", "36h": "36h", "30d": "30d", "720h": "30d", "1d12h": "36h", "90s": "1m30s"} {
		if age, err := ParseAge(given); err != nil || Age(age) != want {
			t.Errorf("%s: got %s, %v; want %s", given, age, err, want)
		}
	}
	for _, given := range []string{"", "30", "0", "0d", "-1h", "1d-1h", "1w", "d", "1.5d", "999999999d", "1h\n"} {
		if age, err := ParseAge(given); err == nil {
			t.Errorf("%q was taken for %s", given, age)
		}
	}
}
