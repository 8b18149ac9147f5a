package testenv_test

import (
	"bytes"
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestProxyDeliversADelayedRequestAtThaw(t *testing.T) {
	direct := testenv.Database(t)
	proxy, url := testenv.ProxyURL(t, direct)
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		if bytes.Contains(m.Data, []byte("CREATE")) {
			return testenv.Delay
		}
		return testenv.Pass
	})
	client := testenv.Connect(t, url)
	if _, err := client.Exec(t.Context(), "CREATE TABLE late ()"); err == nil {
		t.Fatal("the client kept its connection")
	}
	// pgx cancels a lost connection's query in the background, which must not meet the request.
	<-client.PgConn().CleanupDone()
	observer := testenv.Connect(t, direct)
	exists := func() bool { _, err := observer.Exec(t.Context(), "TABLE late"); return err == nil }
	if exists() {
		t.Fatal("the request was not held up")
	}
	proxy.Thaw()
	for deadline := time.Now().Add(time.Minute); !exists(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the request never arrived")
		}
	}
}

func TestProxyFreezesAndCutsAStore(t *testing.T) {
	proxy, url := testenv.ProxyURL(t, testenv.S3(t).Endpoint()+"/status")
	answers := func(within time.Duration) bool {
		ctx, cancel := context.WithTimeout(t.Context(), within)
		defer cancel()
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		return err == nil && response.Body.Close() == nil
	}
	for name, fail := range map[string]func(){"Freeze": proxy.Freeze, "Down": proxy.Down} {
		fail()
		if answers(200 * time.Millisecond) {
			t.Errorf("the store answers after %s", name)
		}
		proxy.Thaw()
		if !answers(time.Minute) {
			t.Errorf("the store does not answer after %s and Thaw", name)
		}
	}
}
