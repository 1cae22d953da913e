package gatewaytest

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got is want.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, any(got), any(want))
	}
}

// Contains ends the test unless text holds each of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in: %.4000s", part, text)
		}
	}
}

// Lacks ends the test if text holds any of the parts.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("want no %q in: %.4000s", part, text)
		}
	}
}

// Fails ends the test unless err says each of the parts.
func Fails(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one that says %q", parts)
	}
	Contains(t, err.Error(), parts...)
}

// Eventually waits until holds does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began, pause := time.Now(), time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Since(began) > Patience {
			t.Fatalf("waited in vain until %s", what)
		}
		time.Sleep(pause)
	}
}
