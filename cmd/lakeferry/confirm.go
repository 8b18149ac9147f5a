package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/lakeferry/lakeferry/fault"
)

// confirm shows what a command is about to remove, and fails unless a person agrees.
func confirm(ctx context.Context, c *console, command, intent string) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return fault.New(fault.Usage, fault.NotConfirmed, "%s asks before it removes anything, and there is no terminal to ask on", command).
			WithHint("add --yes")
	}
	fmt.Fprint(c.stderr, intent, " Go on? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of input is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(c.stderr)
		return ctx.Err()
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	}
	return fault.New(fault.Usage, fault.NotConfirmed, "nothing was removed").WithHint("answer y, or add --yes")
}
