package testenv

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"time"
)

const azureAccount, azureKey = "tests", "azure-secret-52be"

// StartAzure starts an Azurite with a container named lake, and returns its connection string.
func StartAzure(t T) string {
	t.Helper()
	program, err := findProgram("LAKEFERRY_AZURITE", "stores", "azurite", "node_modules", ".bin", "azurite-blob")
	if err != nil {
		t.Fatalf("%v", err)
	}
	ports, err := freePorts(1)
	if err != nil {
		t.Fatalf("%v", err)
	}
	key := base64.StdEncoding.EncodeToString([]byte(azureKey))
	d := &daemon{env: []string{"AZURITE_ACCOUNTS=" + azureAccount + ":" + key}}
	if d.dir, err = os.MkdirTemp("", "lakeferry-azure-"); err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		if err := d.stop(); err != nil {
			t.Errorf("stop Azurite: %v", err)
		}
	})
	endpoint := fmt.Sprintf("http://127.0.0.1:%d/%s", ports[0], azureAccount)
	args := []string{
		"--blobHost=127.0.0.1", fmt.Sprint("--blobPort=", ports[0]),
		"--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent",
	}
	if err := d.launch(program, args, func(ctx context.Context) error { return makeContainer(ctx, endpoint) }); err != nil {
		t.Fatalf("start Azurite: %v", err)
	}
	return fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=%s;AccountKey=%s;BlobEndpoint=%s", azureAccount, key, endpoint)
}

// makeContainer signs its one request itself, which spares every test binary the SDK.
func makeContainer(ctx context.Context, endpoint string) error {
	date := time.Now().UTC().Format(http.TimeFormat)
	signer := hmac.New(sha256.New, []byte(azureKey))
	fmt.Fprintf(signer, "PUT\n\n\n\n\n\n\n\n\n\n\n\nx-ms-date:%s\n/%[2]s/%[2]s/lake\nrestype:container", date, azureAccount)
	header := http.Header{"X-Ms-Date": {date}, "Authorization": {"SharedKey " + azureAccount + ":" + base64.StdEncoding.EncodeToString(signer.Sum(nil))}}
	return request(ctx, http.MethodPut, endpoint+"/lake?restype=container", header, "", http.StatusCreated)
}
