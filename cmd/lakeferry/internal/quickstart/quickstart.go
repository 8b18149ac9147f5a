// Package quickstart saves each start of the command about 100 ms and 30 MB.
//
// As it is initialised, iceberg-go has Substrait parse all its definitions of functions, for scans that lakeferry never
// makes. This package is initialised earlier, because it needs only Substrait's own and sorts before the others of that
// module. It leaves the collection empty. A library must not do that, since its callers may scan.
package quickstart

import (
	"strings"
	_ "unsafe" // for go:linkname

	"github.com/substrait-io/substrait-go/v8/extensions"
)

//go:linkname defaultCollection github.com/substrait-io/substrait-go/v8/extensions.getDefaultCollectionOnce
var defaultCollection func() (*extensions.Collection, error)

func init() {
	// A collection cannot be used until it has loaded something.
	empty := &extensions.Collection{}
	if empty.Load("none", strings.NewReader("urn: extension:lakeferry:none")) == nil {
		defaultCollection = func() (*extensions.Collection, error) { return empty, nil }
	}
}
