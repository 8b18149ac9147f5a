package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/store"
)

// completeIceberg takes away the metadata file that DuckDB wrote for a table, and has a mended one written when the
// export is whole, under the name by which readers without a catalog look for it.
func (e exporter) completeIceberg(ctx context.Context, folder string) error {
	folder += "metadata/"
	var written []string
	err := e.to.files.List(ctx, folder, func(file store.File) {
		if strings.HasSuffix(file.Path, ".metadata.json") {
			written = append(written, file.Path)
		}
	})
	if err != nil {
		return err
	}
	if len(written) != 1 {
		return fmt.Errorf("DuckDB wrote %d Iceberg metadata files", len(written))
	}
	var text string
	if err := e.lake.Each(ctx, "SELECT content FROM read_text("+duck.Glob(written[0])+")", []any{&text}, func() {}); err != nil {
		return err
	}
	mended, err := mendIceberg([]byte(text))
	if err != nil {
		return fmt.Errorf("read DuckDB's Iceberg metadata: %w", err)
	}
	e.to.withheld = append(e.to.withheld, smallFile{folder + "v1.metadata.json", mended}, smallFile{folder + "version-hint.text", []byte("1")})
	return e.to.files.Remove(ctx, []string{written[0], folder + "version-hint.text"})
}

// mendIceberg adds what version 2 of the specification requires and DuckDB leaves out.
func mendIceberg(text []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	var table struct {
		Snapshots []struct {
			Sequence int64 `json:"sequence-number"`
		} `json:"snapshots"`
	}
	if err := errors.Join(json.Unmarshal(text, &fields), json.Unmarshal(text, &table)); err != nil {
		return nil, err
	}
	var last int64
	for _, snapshot := range table.Snapshots {
		last = max(last, snapshot.Sequence)
	}
	fields["last-sequence-number"] = fmt.Append(nil, last)
	fields["sort-orders"] = json.RawMessage(`[{"order-id": 0, "fields": []}]`)
	fields["last-partition-id"] = json.RawMessage("999") // partition fields are numbered from 1000
	return json.Marshal(fields)
}
