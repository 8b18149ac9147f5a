package store

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(t *testing.T, folder, endpoint string) *s3Store {
	t.Helper()
	files, err := Open(t.Context(), folder, Options{Endpoint: endpoint, Stall: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(files.Close)
	return files.(remote).bucket.(*s3Store)
}

func TestALargeFileGoesUpInParts(t *testing.T) {
	folder := testenv.S3(t).Folder()
	s := open(t, folder, testenv.S3(t).Endpoint())
	s.partBytes = 5 << 20
	content, url := make([]byte, 2*s.partBytes+3), folder+"a b+c%41/é.parquet"
	_, _ = rand.Read(content) // it cannot fail
	if err := s.upload(t.Context(), url, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))); err != nil {
		t.Fatal(err)
	}
	_, bucket, key := split(url)
	object, err := s.client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		t.Fatal(err)
	}
	defer object.Body.Close()
	if stored, err := io.ReadAll(object.Body); err != nil || !bytes.Equal(stored, content) || !strings.Contains(*object.ETag, "-3") {
		t.Errorf("read %d other bytes with ETag %s (%v)", len(stored), *object.ETag, err)
	}
	var listed []File
	list := func(o File) { listed = append(listed, o) }
	if err := s.List(t.Context(), folder, list); err != nil || len(listed) != 1 || listed[0].Path != url || listed[0].Size != int64(len(content)) {
		t.Errorf("listed %+v (%v)", listed, err)
	}
	if err := (remote{s, noMeter{}}).Remove(t.Context(), []string{url, folder + "missing"}); err != nil {
		t.Fatal(err)
	}
	if err := s.List(t.Context(), url, list); err != nil || len(listed) != 1 {
		t.Errorf("listed %+v (%v)", listed, err)
	}
}

// SeaweedFS has no regions, so this server gives the answer with which AWS points to one.
func TestTheStoreIsAskedForItsRegion(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		w.WriteHeader(http.StatusMovedPermanently)
	}))
	defer server.Close()
	s := open(t, "s3://lake/x/", server.URL)
	_, statements := s.ReaderSQL()
	statement := strings.Join(statements, "; ")
	if s.client.Options().Region != "eu-north-1" || !strings.Contains(statement, "'eu-north-1'") || strings.Contains(statement, testenv.S3Secret) {
		t.Errorf("the SDK has region %s, and a reader gets: %s", s.client.Options().Region, statement)
	}
}

func TestWhereRequestsGo(t *testing.T) {
	for _, c := range []struct {
		folder     string
		options    Options
		configured string
		want       string
	}{
		{"s3://b/", Options{}, "", "REGION 'eu-west-1', ENDPOINT 's3.eu-west-1.amazonaws.com', URL_STYLE 'vhost', USE_SSL true"},
		{"s3://b.c/", Options{Region: "cn-north-1"}, "", "ENDPOINT 's3.cn-north-1.amazonaws.com.cn', URL_STYLE 'path'"},
		{"s3://b/", Options{}, "http://minio:9000/", "ENDPOINT 'minio:9000', URL_STYLE 'path', USE_SSL false"},
		{"s3://b/", Options{Endpoint: "store:1", URLStyle: "vhost"}, "http://minio", "ENDPOINT 'store:1', URL_STYLE 'vhost', USE_SSL true"},
		{"gs://b/", Options{}, "http://minio", "TYPE gcs, X, REGION 'auto', ENDPOINT 'storage.googleapis.com', URL_STYLE 'path', USE_SSL true"},
		{"s3://b/", Options{Endpoint: "https://me:pw@store"}, "", "the S3 endpoint is not"},
		{"s3://b/", Options{Endpoint: "https://store", NoSSL: true}, "", "S3.SSL is false"},
		{"s3://b/", Options{URLStyle: "virtual"}, "", "not an S3 URL style"},
	} {
		p, err := newPlace(c.folder, c.options, c.configured, "eu-west-1")
		got := p.secret("", "X")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %+v\n got %s\nwant %s", c.folder, c.options, got, c.want)
		}
	}
}
