package store

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
)

type azureStore struct {
	client     *azblob.Client
	transport  *http.Transport
	connection string
	scope      string
}

// azureConnection reads the variables that Azure's own command does.
func azureConnection() string {
	account := os.Getenv("AZURE_STORAGE_ACCOUNT")
	key := os.Getenv("AZURE_STORAGE_KEY")
	if connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); connection != "" || account == "" || key == "" {
		return connection
	}
	return "DefaultEndpointsProtocol=https;AccountName=" + account + ";AccountKey=" + key + ";EndpointSuffix=core.windows.net"
}

func openAzure(_ context.Context, _ string, options Options) (bucket, error) {
	s := &azureStore{
		connection: azureConnection(), scope: options.Scope,
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallel},
	}
	limitStalls(s.transport, options.Stall)
	if err := trustLikeDuckDB(s.transport); err != nil {
		return nil, err
	}
	retry := policy.RetryOptions{MaxRetries: 2, RetryDelay: 200 * time.Millisecond, ShouldRetry: func(response *http.Response, err error) bool {
		if err != nil {
			return !errors.Is(err, os.ErrDeadlineExceeded) // the store has had its time
		}
		return response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests
	}}
	var err error
	s.client, err = azblob.NewClientFromConnectionString(s.connection, &azblob.ClientOptions{
		ClientOptions: policy.ClientOptions{Transport: &http.Client{Transport: s.transport}, Retry: retry},
	})
	if err != nil {
		return nil, fault.New(fault.Act, fault.StoreAuth, "found no usable credentials for Azure Blob Storage").
			WithHint("set AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY")
	}
	return s, nil
}

// trustLikeDuckDB takes the certificate authorities from the file that DuckDB's transport does, if one is named.
func trustLikeDuckDB(transport *http.Transport) error {
	const variable = "CURL_CA_INFO"
	path := os.Getenv(variable)
	if path == "" {
		return nil
	}
	roots := x509.NewCertPool()
	if bundle, err := os.ReadFile(path); err != nil || !roots.AppendCertsFromPEM(bundle) {
		return fault.New(fault.Usage, fault.ConfigInvalid, "%s names no readable file of certificates", variable).
			WithHint("name a PEM file, or unset it to use the system's certificates")
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return nil
}

func (s *azureStore) Close() { s.transport.CloseIdleConnections() }

func (s *azureStore) upload(ctx context.Context, url string, content *io.SectionReader) error {
	_, container, name := split(url)
	_, err := s.client.UploadStream(ctx, container, name, content, &azblob.UploadStreamOptions{BlockSize: 4 << 20, Concurrency: 2})
	return azureError(ctx, "write "+url, err)
}

func (s *azureStore) download(ctx context.Context, url string, from int64) (io.ReadCloser, error) {
	_, container, name := split(url)
	blob, err := s.client.DownloadStream(ctx, container, name, &azblob.DownloadStreamOptions{Range: azblob.HTTPRange{Offset: from}})
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil, fmt.Errorf("read %s: %w", url, fs.ErrNotExist)
	}
	return blob.Body, azureError(ctx, "read "+url, err)
}

func (s *azureStore) List(ctx context.Context, prefix string, visit func(File)) error {
	scheme, container, name := split(prefix)
	for pages := s.client.NewListBlobsFlatPager(container, &azblob.ListBlobsFlatOptions{Prefix: &name}); pages.More(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return azureError(ctx, "list "+scheme+"://"+container, err)
		}
		for _, b := range page.Segment.BlobItems {
			visit(File{Path: scheme + "://" + container + "/" + *b.Name, Size: *b.Properties.ContentLength, Modified: *b.Properties.LastModified})
		}
	}
	return nil
}

func (s *azureStore) remove(ctx context.Context, url string) error {
	_, container, name := split(url)
	_, err := s.client.DeleteBlob(ctx, container, name, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil
	}
	return azureError(ctx, "remove "+url, err)
}

// useCurl has DuckDB search for the system's certificates. Its default transport knows only where Red Hat keeps them.
const useCurl = "SET GLOBAL azure_transport_option_type = 'curl'"

func (s *azureStore) Access(context.Context) (statements []string, expires time.Time, err error) {
	return []string{createSecret(s.scope, "TYPE azure, CONNECTION_STRING "+duck.Literal(s.connection)), useCurl}, expires, nil
}

func (s *azureStore) ReaderSQL() (extensions, statements []string) {
	var account string
	for setting := range strings.SplitSeq(s.connection, ";") {
		if name, found := strings.CutPrefix(setting, "AccountName="); found {
			account = name
		}
	}
	return []string{"azure"}, []string{createSecret("", "TYPE azure, PROVIDER credential_chain, ACCOUNT_NAME "+duck.Literal(account)), useCurl}
}

func azureError(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	response, answered := errors.AsType[*azcore.ResponseError](err)
	if !answered {
		return unanswered(doing, err)
	}
	failure := Refusal(doing, response.StatusCode, response.ErrorCode)
	if failure.Exit != fault.Retry && failure.Code != fault.DiskFull {
		failure.Hint = "check that the container exists, and that the AZURE_STORAGE_* credentials may list, read, write and delete in it"
	}
	return failure
}
