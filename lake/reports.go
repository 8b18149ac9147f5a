package lake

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
