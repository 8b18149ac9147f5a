// Package pgcatalog connects DuckDB to a DuckLake catalog in Postgres, and keeps the catalog lock there.
//
// DuckDB's own Postgres client cannot be interrupted, has no timeout for a reply, and prints its connection string in
// errors. So it never talks to the server: it connects to a [Relay] on loopback, under a password made up for this
// process, and the relay carries its messages over a connection that pgx has opened. The relay ends a session whose
// server has gone silent, and it learns of a COMMIT with an unknown outcome before DuckLake does.
package pgcatalog
