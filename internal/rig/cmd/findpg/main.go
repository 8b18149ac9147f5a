// Findpg says which Postgres the tests will use, and fails if there is none. The Makefile then installs one.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
)

func main() {
	bin, version, err := pgserver.Locate(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	fmt.Printf("using Postgres %d in %s\n", version, bin)
}
