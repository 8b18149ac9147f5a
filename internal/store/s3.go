package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/awsenv"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// s3Store also serves GCS, through its S3 interface.
type s3Store struct {
	client    *s3.Client
	transport *http.Transport
	place     place
	// credentials is nil for anonymous access.
	credentials aws.CredentialsProvider
	// partBytes is the size above which a file is uploaded in parts.
	partBytes int64
	options   Options
}

func (s *s3Store) Close() { s.transport.CloseIdleConnections() }

func (s *s3Store) upload(ctx context.Context, url string, content *io.SectionReader) (err error) {
	_, bucket, key := split(url)
	if content.Size() > s.partBytes {
		err = s.putParts(ctx, &bucket, &key, content)
	} else {
		_, err = s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: content})
	}
	return s3Error(ctx, "write "+url, err)
}

func (s *s3Store) putParts(ctx context.Context, bucket, key *string, content *io.SectionReader) error {
	var checksum types.ChecksumAlgorithm
	if s.place.isAWS() {
		checksum = types.ChecksumAlgorithmCrc32
	}
	upload, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key, ChecksumAlgorithm: checksum})
	if err != nil {
		return err
	}
	const maxParts = 10000
	size := max(s.partBytes, content.Size()/maxParts+1)
	parts := make([]types.CompletedPart, (content.Size()+size-1)/size)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallel / 2)
	for i := range parts {
		group.Go(func() error {
			number := aws.Int32(int32(i + 1))
			start := int64(i) * size
			part, err := s.client.UploadPart(groupCtx, &s3.UploadPartInput{
				Bucket: bucket, Key: key, UploadId: upload.UploadId, PartNumber: number, ChecksumAlgorithm: checksum,
				Body: io.NewSectionReader(content, start, min(size, content.Size()-start)),
			})
			if err == nil {
				parts[i] = types.CompletedPart{PartNumber: number, ETag: part.ETag}
				if checksum != "" {
					parts[i].ChecksumCRC32 = part.ChecksumCRC32
				}
			}
			return err
		})
	}
	if err = group.Wait(); err == nil {
		_, err = s.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: bucket, Key: key, UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		// Parts that stay are for the bucket's lifecycle rule.
		_, _ = s.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: bucket, Key: key, UploadId: upload.UploadId})
	}
	return err
}

func (s *s3Store) download(ctx context.Context, url string, from int64) (io.ReadCloser, error) {
	_, bucket, key := split(url)
	object, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key, Range: new(fmt.Sprintf("bytes=%d-", from))})
	if s3Code(err) == "NoSuchKey" {
		return nil, fmt.Errorf("read %s: %w", url, fs.ErrNotExist)
	}
	if err != nil {
		return nil, s3Error(ctx, "read "+url, err)
	}
	return object.Body, nil
}

func (s *s3Store) List(ctx context.Context, prefix string, visit func(File)) error {
	scheme, bucket, key := split(prefix)
	for pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &key}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return s3Error(ctx, "list "+scheme+"://"+bucket, err)
		}
		for _, o := range page.Contents {
			visit(File{Path: scheme + "://" + bucket + "/" + aws.ToString(o.Key), Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)})
		}
	}
	return nil
}

func (s *s3Store) remove(ctx context.Context, url string) error {
	_, bucket, key := split(url)
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &bucket, Key: &key})
	if s3Code(err) == "NoSuchKey" {
		return nil
	}
	return s3Error(ctx, "remove "+url, err)
}

func s3Code(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// s3Error leaves out the store's own message, which can quote a request's signature and token.
func s3Error(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.HTTPStatusCode() >= http.StatusMultipleChoices {
		return Refusal(doing, response.HTTPStatusCode(), s3Code(err))
	}
	return unanswered(doing, err)
}

func openS3(ctx context.Context, folder string, options Options) (bucket, error) {
	cfg, err := awsenv.Load(ctx, options.Stall, "")
	if err != nil {
		return nil, fault.New(fault.Usage, fault.StoreAuth, "read the AWS configuration: %w", err).WithHint(awsenv.LoadHint)
	}
	s := &s3Store{
		credentials: explained{cfg.Credentials}, partBytes: 32 << 20, options: options,
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallel, DisableCompression: true},
	}
	if s.place, err = newPlace(folder, options, aws.ToString(s3.NewFromConfig(cfg).Options().BaseEndpoint), cfg.Region); err != nil {
		return nil, err
	}
	if _, err := s.credentials.Retrieve(ctx); err != nil {
		if !options.Anonymous || !errors.Is(err, errNoCredentials) {
			return nil, err
		}
		s.credentials = nil
	}
	if configured, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok {
		s.transport.TLSClientConfig = configured.GetTransport().TLSClientConfig // it has AWS_CA_BUNDLE
	}
	limitStalls(s.transport, options.Stall)
	s.client = s3.NewFromConfig(cfg, s.configure)
	if !s.place.gcs && options.Region == "" {
		if err := s.findRegion(ctx, folder); err != nil {
			s.Close()
			return nil, err
		}
		s.client = s3.NewFromConfig(cfg, s.configure)
	}
	return s, nil
}

func (s *s3Store) configure(o *s3.Options) {
	o.Credentials = s.credentials
	o.Region = s.place.region
	o.BaseEndpoint = s.place.url()
	o.UsePathStyle = s.place.pathStyle
	o.EndpointOptions.DisableHTTPS = !s.place.ssl
	o.HTTPClient = &http.Client{Transport: s.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxBackoff = time.Second
		o.Retryables = append([]retry.IsErrorRetryable{retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return aws.FalseTernary // the store has had its time
			}
			return aws.UnknownTernary
		})}, o.Retryables...)
	})
	if !s.place.isAWS() {
		// Other stores refuse the SDK's checksums, or store their trailer as content.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}
	if s.place.gcs {
		// Google's front end changes Accept-Encoding, which the SDK would set and sign.
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // not every request has it
			return nil
		})
	}
}

// findRegion follows a store that says the bucket is elsewhere. Its other refusals are left to whoever needs the right.
func (s *s3Store) findRegion(ctx context.Context, folder string) error {
	scheme, bucket, key := split(folder)
	_, err := s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: new(key + ".lakeferry-probe"), MaxKeys: aws.Int32(1)})
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.HTTPStatusCode() >= http.StatusMultipleChoices {
		if region := response.Response.Header.Get("X-Amz-Bucket-Region"); region != "" {
			s.place.region = region
		}
		return nil
	}
	return s3Error(ctx, "reach "+scheme+"://"+bucket, err)
}

var errNoCredentials = errors.New("found no credentials for the store")

// explained gives the errors of the SDK's chain of credentials a remedy.
type explained struct{ chain aws.CredentialsProvider }

func (e explained) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := e.chain.Retrieve(ctx)
	if err == nil || ctx.Err() != nil {
		return credentials, ctx.Err()
	}
	kind, cause := awsenv.Explain(err)
	switch kind {
	case awsenv.Missing:
		return credentials, fault.New(fault.Act, fault.StoreAuth, "%w", errNoCredentials).
			WithHint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (for gs:// to an HMAC key), or AWS_PROFILE, or give this machine a role")
	case awsenv.Unanswered:
		return credentials, Unreachable("get credentials for the store: %s", cause)
	}
	return credentials, fault.New(fault.Act, fault.StoreAuth, "get credentials for the store: %s", cause).WithHint(awsenv.RefusedHint)
}

func (s *s3Store) Access(ctx context.Context) (statements []string, expires time.Time, err error) {
	var credentials aws.Credentials
	if s.credentials != nil {
		if credentials, err = s.credentials.Retrieve(ctx); err != nil {
			return nil, expires, err
		}
	}
	if credentials.CanExpire {
		expires = credentials.Expires
	}
	statements = []string{s.place.secret(s.options.Scope, fmt.Sprintf("KEY_ID %s, SECRET %s, SESSION_TOKEN %s",
		duck.Literal(credentials.AccessKeyID), duck.Literal(credentials.SecretAccessKey), duck.Literal(credentials.SessionToken)))}
	if bundle := os.Getenv("AWS_CA_BUNDLE"); bundle != "" {
		statements = append(statements, "SET GLOBAL ca_cert_file = "+duck.Literal(bundle))
	}
	// DuckDB tries a request three times, so that all of them together take the stall timeout.
	timeout := max(int(s.options.Stall.Seconds()/3), 1)
	// Otherwise each read of a file has a handshake of its own.
	statements = append(statements, "SET GLOBAL httpfs_connection_caching = true")
	return append(statements, "SET GLOBAL http_retries = 2", fmt.Sprint("SET GLOBAL http_timeout = ", timeout)), expires, nil
}

func (s *s3Store) ReaderSQL() (extensions, statements []string) {
	return []string{"httpfs", "aws"}, []string{s.place.secret("", "PROVIDER credential_chain")}
}
