package store

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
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
