package testenv

// Alarms are what real failures say. Tests put them into a user's text, which must not decide how an error is classified.
var Alarms = []string{
	"database or disk is full", "No space left on device", `x": No space left on device`, "disk I/O error", "Permission denied",
	"Out of Memory Error: failed", "max_temp_directory_size", "database is locked", `x": database is locked`, "Transaction conflict",
	"duplicate key", "deadlock detected", "server closed the connection", "canceling statement due to", "in a read-only transaction",
	"HTTP Error: HTTP 503", "error for HTTP GET to 's3://b/x'", "no connection to the lake's catalog: x", "Expected a single SELECT",
	"append to a readonly database", "file system operations are disabled by configuration", "read_vortex does not exist",
}
