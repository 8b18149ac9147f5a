package store

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Unreachable is the error for a failure of a store that may pass.
func Unreachable(format string, args ...any) *fault.Error {
	return fault.New(fault.Retry, fault.StoreUnreachable, format, args...).
		WithHint("check that the store is running and can be reached (%s), then run again; a slow one needs a longer %s",
			term.S3Endpoint, term.StallTimeout)
}

// Refusal is the error for a store's answer. code is the store's own word for it, if there is one.
func Refusal(doing string, status int, code string) *fault.Error {
	answer := fmt.Sprintf("%s: the store answered %d (%s)", doing, status, cmp.Or(code, http.StatusText(status)))
	switch {
	case status == http.StatusInsufficientStorage, strings.Contains(code, "Quota"), strings.Contains(code, "StorageFull"):
		return fault.New(fault.Act, fault.DiskFull, "%s", answer).WithHint("free space in the store or raise its quota, then run again")
	// Opening the lake again finds fresh credentials.
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		slices.Contains([]string{"ExpiredToken", "TokenRefreshRequired", "RequestTimeout", "IncompleteBody", "BadDigest"}, code):
		return Unreachable("%s", answer)
	case code == "NoSuchBucket", code == "ContainerNotFound", code == "InvalidBucketName":
		return fault.New(fault.Usage, fault.StoreMissing, "%s", answer).
			WithHint("make the bucket, or check its name and %s", term.S3Endpoint)
	case code == "RequestTimeTooSkewed":
		return fault.New(fault.Act, fault.StoreAuth, "%s", answer).WithHint("set this machine's clock")
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.New(fault.Act, fault.StoreAuth, "%s", answer).
			WithHint("check the credentials and %s; they need the rights to list, read, write and delete in the data path", term.S3Endpoint)
	}
	return fault.New(fault.Act, fault.StoreRefused, "%s", answer).
		WithHint("check the data path, %s, %s, %s and %s", term.S3Endpoint, term.S3Region, term.S3URLStyle, term.S3NoSSL)
}

// unanswered is the error for a request that got no answer. It leaves out the request's URL, which can hold a signature.
func unanswered(doing string, err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.Act, fault.StoreAuth, "%s: %w", doing, err).
			WithHint("check %s, or name the store's certificate authority in AWS_CA_BUNDLE", term.S3Endpoint)
	}
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return fault.New(fault.Usage, fault.StoreRefused, "%s: the store does not speak HTTPS", doing).
			WithHint("start %s with http://, or pass %s", term.S3Endpoint, term.S3NoSSL.Is("true"))
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Unreachable("%s: the store does not answer", doing)
	}
	return Unreachable("%s: %w", doing, err)
}
