package loader

import (
	"path/filepath"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// backend is a kind of catalog and of store.
type backend struct {
	catalog string
	inS3    bool
}

// backendOf gives any three seeds in a row every catalog and both stores, and any six every pair of them.
func backendOf(seed int) backend {
	return backend{catalog: []string{"sqlite", "postgres", "duckdb"}[seed%3], inS3: seed%2 == 0}
}

// open is a lakeKind.
func (b backend) open(t *testing.T, source string) (Config, oracle.Lake) {
	cfg, reader := folderLake(t, source)
	cfg.Data = filepath.Join(cfg.Lake, "data")
	switch b.catalog {
	case "duckdb":
		cfg.Lake = "duckdb:" + filepath.Join(cfg.Lake, "catalog.duckdb")
	case "postgres":
		cfg.Lake = testenv.Database(t)
	}
	if b.inS3 {
		store := testenv.S3(t)
		cfg.Data = store.Folder()
		cfg.S3.Endpoint = store.Endpoint()
		reader.Setup = []string{store.Secret()}
	}
	return cfg, reader
}
