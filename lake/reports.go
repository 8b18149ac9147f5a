package lake

import (
	"time"
)

// Cleaning says what maintain.Clean did.
type Cleaning struct {
	ExpiredSnapshots int `json:"expired_snapshots"`
	// Dead files are those that no snapshot needs any more, and Orphans those that none ever named.
	Dead    Removal `json:"dead_files"`
	Orphans Removal `json:"orphans"`
	// Waiting counts the dead files that are still within their grace.
	Waiting int `json:"waiting_files"`
}

// Removal counts removed files.
type Removal struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Snapshot is one version of a lake.
type Snapshot struct {
	ID      int64         `json:"snapshot"`
	Time    time.Time     `json:"time"`
	Author  string        `json:"author"`
	Message string        `json:"message"`
	Tables  []TableChange `json:"tables"`
}

// TableChange says what a snapshot did to a table, under the name that it had then.
type TableChange struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
	// Changes holds some of "created", "renamed", "altered", "deleted", "inserted", "compacted" and "dropped", in that order.
	Changes []string `json:"changes"`
}
