package pairing

import (
	"math/rand/v2"
	"testing"
)

func TestNamesAreTheSameExactlyIfTheirKeysAre(t *testing.T) {
	pieces := []string{"a", "A", "e", "é", "\u0301", "1", "１", "k", "\u212a", " ", "-", "<", "\u0338", "😀"}
	random := rand.New(rand.NewPCG(1, 2))
	name := func() (text string) {
		for range 1 + random.IntN(3) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 50_000 {
		a, b := name(), name()
		if got, want := SameName(a, b), nameKey(a) == nameKey(b); got != want {
			t.Fatalf("SameName(%q, %q) = %v, want %v", a, b, got, want)
		}
	}
}
