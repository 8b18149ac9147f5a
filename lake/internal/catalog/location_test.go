package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEverySpellingOfALake(t *testing.T) {
	t.Setenv("PGPORT", "")
	const postgres = "ducklake:postgres:host=db dbname=lake user=me"
	for _, c := range []struct{ lake, data, want string }{
		{"/srv/lake", "", "ducklake:sqlite:/srv/lake/catalog.sqlite /srv/lake/data/"},
		{"sqlite:/srv/c.db", "s3://b/x//", "ducklake:sqlite:/srv/c.db s3://b/x/"},
		{"ducklake:sqlite:/srv/c.db", "file:///files", "ducklake:sqlite:/srv/c.db /files/"},
		{"duckdb:/srv/c.db", "gs://b", "ducklake:/srv/c.db gs://b/"},
		{"ducklake:/srv/c.db", "", "ducklake:/srv/c.db /srv/c.db.files/"},
		{"postgres://me:s3cret@db/lake", "az://c/x", postgres + " az://c/x/"},
		{"ducklake:postgresql://me:s3cret@db/lake", "", postgres},
		{"ducklake:postgres:postgresql://me:s3cret@db/lake", "", postgres},
		{"ducklake:postgres:dbname=lake host=db user=me password=s3cret", "", postgres},
		{"postgres:dbname=lake host=db user=me", "", postgres},
		{"dbname=lake host=db user=me", "", postgres},
		{"mysql://me:s3cret@db/lake", "", "MySQL cannot be the catalog"},
		{"ducklake:mysql:host=db password=s3cret", "", "MySQL cannot be the catalog"},
		{"s3://b/lake", "", "can hold its files but not its catalog"},
		{"md:lake?token=s3cret", "", "not a folder or a catalog"},
		{"jdbc:postgresql://db/lake?user=me&password=s3cret", "", "not a folder or a catalog"},
		{"/etc/jdbc:postgresql:/db/lake?ssl=s3cret", "", "not a folder or a catalog"},
		{"ducklake:jdbc:postgresql://db/s3cret", "", "not a folder or a catalog"},
		{"sqlite:libsql://db?authToken=s3cret", "", "not a folder or a catalog"},
		{"duckdb:md:lake?motherduck_token=s3cret", "", "not a folder or a catalog"},
		{"oracle:thin:me/s3cret@db", "", "not a folder or a catalog"},
		{"Server=db;Uid=me;Pwd=s3cret", "", "not a folder or a catalog"},
		{"me:1s3cret@db/lake", "", "not a folder or a catalog"},
		{"'postgres://me:s3cret@db/lake'", "", "not a folder or a catalog"},
		{"/srv/lake", "jdbc:s3://me:s3cret@b/x", "not a folder or a store"},
		{"/srv/lake", "s3:/b/s3cret", "not a folder or a store"},
		{"/srv/lake", "AccountName=me;AccountKey=s3cret", "not a folder or a store"},
		{"/srv/lake-2030-01-31T18:00/region=eu/me@home", "", "/region=eu/me@home/catalog.sqlite"},
		{"sqlite:///srv/c.db", "", "ducklake:sqlite:/srv/c.db"},
		{"/srv/lake", "https://me:s3cret@host/x", "a store that lakeferry cannot write to"},
		{"/srv/lake", "s3://b/x?s3_secret_access_key=s3cret", "not a bucket and a plain folder"},
		{"/srv/lake", "s3://b/x/../y", "not a bucket and a plain folder"},
	} {
		var got string
		if catalog, err := New(Options{Location: c.lake, Data: c.data}); err != nil {
			got = err.Error()
		} else {
			data, _ := catalog.NewData()
			got = catalog.Target() + " " + data
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "s3cret") {
			t.Errorf("%s with data %q\n got %s\nwant %s", c.lake, c.data, got, c.want)
		}
	}
}

func TestAFolderThatExistsMayLookLikeAScheme(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "team:sales")
	if _, err := parse(folder+"/lake", ""); err == nil {
		t.Error("the folder would be made")
	}
	if err := os.Mkdir(folder, 0o777); err != nil {
		t.Fatal(err)
	}
	if _, err := parse(folder+"/lake", ""); err != nil {
		t.Error(err)
	}
}
