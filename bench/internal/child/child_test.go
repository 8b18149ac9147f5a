package child

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"
)

// TestMain lets the test binary play the go-between, and a program that fills some MiB and fails.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == Command:
		if err := Measure(context.Background(), os.Args[3:], os.Stdout); err != nil {
			os.Exit(1)
		}
	case len(os.Args) > 2 && os.Args[1] == "fill":
		mebibytes, _ := strconv.Atoi(os.Args[2])
		fmt.Print(len(fill(mebibytes)) >> 20)
		fmt.Fprint(os.Stderr, "log\nerror: cause\nhint: remedy\n")
		os.Exit(3)
	default:
		os.Exit(m.Run())
	}
}

func fill(mebibytes int) []byte {
	memory := make([]byte, mebibytes<<20)
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	return memory
}

func TestPeakIsTheProgramsOwn(t *testing.T) {
	defer runtime.KeepAlive(fill(300))
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	exit, err := Runner{Program: self}.Run(t.Context(), self, "fill", "64")
	if err != nil {
		t.Fatal(err)
	}
	if exit.PeakRSS < 64<<20 || exit.PeakRSS > 250<<20 {
		t.Errorf("a program of 64 MiB, run by one of 300 MiB, has a peak of %d MiB", exit.PeakRSS>>20)
	}
	if exit.Code != 3 || string(exit.Stdout) != "64" || exit.Complaint != "cause" {
		t.Errorf("got %+v", exit)
	}
}
