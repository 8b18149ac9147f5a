// Package lake writes Arrow records into a DuckLake through an embedded DuckDB. It knows no source.
//
// Long work happens outside transactions: [Lake.WriteFiles] turns records into a Parquet file, and [Lake.Stage] turns
// them into a scratch table. [Lake.Commit] then applies files and staged rows, together with a pipeline's state, in one
// short transaction that can be replayed.
package lake
