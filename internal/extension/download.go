package extension

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
)

var errNotFound = errors.New("the server answered 404 Not Found")

// client gives up soon on connecting, because closed networks often drop packets without an answer.
var client = &http.Client{
	Timeout: 10 * time.Minute,
	Transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 2 * time.Minute,
		DisableKeepAlives:     true,
		DisableCompression:    true,
	},
}

// download passes read the body and the address that it came from after redirects. Its errors hold no URL.
func download(ctx context.Context, address *url.URL, read func(body io.Reader, final *url.URL) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return withoutURL(err)
	}
	response, err := client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return read(response.Body, response.Request.URL)
	case http.StatusNotFound:
		return errNotFound
	default:
		return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
}

// withoutURL drops the address from an error of net/http, which hides a password but not a token in the user's place.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func parseURL(setting, text string) (*url.URL, error) {
	address, err := url.Parse(text)
	// An @ after the host means that a bare / ? or # cut the credentials short, and part of them passes for the host.
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") ||
		(address.User == nil && strings.Contains(text, "@")) {
		return nil, fault.New(fault.Usage, fault.BadUsage, "%s is not a valid http or https URL", setting).
			WithHint("write it as https://USER:PASSWORD@HOST/PATH, with special characters percent-encoded")
	}
	return address, nil
}

// withoutSecrets keeps scheme and host alone: some mirrors take a token in the path or the query.
func withoutSecrets(address *url.URL) string { return address.Scheme + "://" + address.Host }
