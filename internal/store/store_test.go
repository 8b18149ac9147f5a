package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestAFolderAndABucketBehaveAlike(t *testing.T) {
	for name, root := range map[string]string{"folder": t.TempDir() + "/", "s3": testenv.S3(t).Folder()} {
		t.Run(name, func(t *testing.T) {
			ctx, scratch := t.Context(), t.TempDir()
			s, err := Open(ctx, root, Options{Endpoint: testenv.S3(t).Endpoint(), Stall: time.Minute})
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			wantFiles := func(prefix, want string) {
				t.Helper()
				var found []string
				err := s.List(ctx, root+prefix, func(f File) { found = append(found, fmt.Sprint(strings.TrimPrefix(f.Path, root), ":", f.Size)) })
				slices.Sort(found)
				if got := strings.Join(found, " "); err != nil || got != want {
					t.Errorf("under %q: got %q (%v), want %q", prefix, got, err, want)
				}
			}
			broken := errors.New("broken")
			for _, c := range []struct {
				path string
				keep bool
				err  error
				size int64
			}{{"t/a1", true, nil, 3}, {"t/deep/a2", true, nil, 3}, {"t/unwanted", false, nil, 0}, {"t/failed", true, broken, 0}} {
				size, err := s.Make(ctx, root+c.path, scratch, func(local string) (bool, error) {
					return c.keep, errors.Join(os.WriteFile(local, []byte("abc"), 0o600), c.err)
				})
				if !errors.Is(err, c.err) || size != c.size {
					t.Errorf("%s: got %d bytes and %v", c.path, size, err)
				}
			}
			if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
				t.Errorf("the scratch folder holds %v (%v)", left, err)
			}
			removing, err := s.Probe(ctx, root)
			if err := errors.Join(removing, err, s.CheckRights(ctx, root), s.Put(ctx, root+"t/b", []byte("z"))); err != nil {
				t.Fatal(err)
			}
			wantFiles("", "t/a1:3 t/b:1 t/deep/a2:3")
			wantFiles("t/a", "t/a1:3")
			wantFiles("missing/", "")
			var tail strings.Builder
			if err := s.Read(ctx, root+"t/a1", 1, &tail); err != nil || tail.String() != "bc" {
				t.Errorf("the end of a file is %q (%v)", &tail, err)
			}
			if err := s.Read(ctx, root+"t/missing", 0, &tail); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("reading a missing file gives %v", err)
			}
			if err := s.Remove(ctx, []string{root + "t/a1", root + "t/missing"}); err != nil {
				t.Fatal(err)
			}
			wantFiles("t/", "t/b:1 t/deep/a2:3")
		})
	}
}
