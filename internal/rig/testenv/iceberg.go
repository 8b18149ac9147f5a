package testenv

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// IcebergCatalog makes an empty warehouse in the store's REST catalog, and returns the catalog's URL and the prefix of
// that warehouse. Requests are signed for the service s3, with the keys in the environment.
func (s *S3Server) IcebergCatalog(t T) (url, prefix string) {
	t.Helper()
	prefix = fmt.Sprint("warehouse-", s.folders.Add(1))
	if status, answer := Signed(t, http.MethodPut, s.Endpoint()+"/buckets", `{"name": "`+prefix+`"}`); status != http.StatusOK {
		t.Fatalf("make a table bucket: %d %s", status, answer)
	}
	return fmt.Sprintf("http://127.0.0.1:%d", s.ports[icebergPort]), prefix
}

// Signed sends a request in the name of the store's writer.
func Signed(t T, method, url, body string) (status int, answer []byte) {
	t.Helper()
	ctx := context.Background()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		t.Fatalf("%v", err)
	}
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	request.Header.Set("X-Amz-Content-Sha256", sum)
	keys := aws.Credentials{AccessKeyID: S3KeyID, SecretAccessKey: S3Secret}
	if err := v4.NewSigner().SignHTTP(ctx, keys, request, sum, "s3", "us-east-1", time.Now()); err != nil {
		t.Fatalf("%v", err)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil {
		t.Fatalf("%v", err)
	}
	return response.StatusCode, answer
}
