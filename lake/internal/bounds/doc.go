// Package bounds keeps DuckLake's column statistics from failing a commit or hiding rows from a reader.
//
// DuckLake records the least and greatest value of each column, per file and per table, and readers trust both. In
// DuckDB 1.5.5 they go wrong in these ways:
//
//   - A file gets no bounds if one of its row groups has none, because the column is all NULL there or a long text
//     has no ASCII to increment. The next commit then takes the table for empty and replaces its bounds.
//   - The same happens if a table's first commit has several files, and a column is all NULL in the first.
//   - Words such as {SNAPSHOT_ID} are replaced throughout the catalog's SQL, string literals included. In a bound they
//     change it or break the commit. In a reader's constant they move it below the bounds of the file that holds it.
//   - The row groups of an added file are merged by comparing dates as text, which misorders BC and five-digit years.
//   - A reader's float constant reaches the catalog as a DECIMAL literal, and comes back a few steps off.
//   - A Bloom filter is probed with a blob's escaped text, and with a float's bits, which differ between 0 and -0 and
//     among NaNs. Equality then skips the row group.
//
// Mend cures these in the footer of a file before it is added, so the catalog is right in the commit that adds it and
// files are still pruned. Only a column that is all NULL in a table's first file must be cured in the catalog: see
// Unbounded. INSERT records bounds that nobody can correct: it is safe only for at most MaxInsertRows rows, none of
// them Risky, and not for a table's first rows if more follow in the same transaction.
//
// Compaction writes files as INSERT does, and so brings all this back.
//
// Bounds of integers, decimals, dates and times stay exact for the file, since DuckDB answers min and max from them.
//
// No writer can protect a reader whose own constant, or join key, holds a placeholder. With one that expands to a
// quoted string, such as {DATA_PATH}, its query fails. With the others, equality finds every row, but an upper limit
// may skip files. SET disabled_optimizers = 'filter_pushdown,join_filter_pushdown' avoids both.
package bounds
