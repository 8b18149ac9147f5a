package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakeferry/lakeferry/fault"
)

func TestPersistTriesOneThreadAndThenTheReserve(t *testing.T) {
	ctx := t.Context()
	e, err := Start(ctx, "")
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	e.Memory = 16 << 20
	e.Reserve = 72 << 20
	if err := e.Limit(ctx); err != nil {
		t.Fatal(err)
	}
	var attempts []string
	large := func(thrift Thrift) error {
		threads, _ := e.Count(ctx, "SELECT current_setting('threads')")
		attempts = append(attempts, fmt.Sprint(thrift, thrift == Ample || threads == 1))
		_, err := e.Count(ctx, "SELECT len(list(range)) FROM range(2_000_000)")
		return err
	}
	if err := e.Persist(ctx, large); err != nil || !slices.Equal(attempts, []string{"1 true", "8 true", "8 true", "8 true"}) {
		t.Errorf("the attempts were %q, and ended with %v", attempts, err)
	}
	if err := large(Ample); fault.CodeOf(err) != fault.MemoryExhausted {
		t.Errorf("the reserve was not given back: %v", err)
	}
}

func TestAdmitKeepsWorkWithinTwiceTheMemory(t *testing.T) {
	e := &Engine{outside: semaphore.NewWeighted(outsideShares)}
	e.Memory = 100
	admit := func(bytes int64) (func(), error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return e.Admit(ctx, bytes)
	}
	first, firstErr := admit(90)
	second, secondErr := admit(90)
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	if _, err := admit(90); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a third piece of work got %v", err)
	}
	first()
	second()
	if _, err := admit(5000); err != nil {
		t.Errorf("large work may not run alone: %v", err)
	}
}
