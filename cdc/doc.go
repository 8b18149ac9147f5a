// Package cdc turns a Postgres logical replication slot into batches of Arrow records: the keys of the rows that go, and
// the rows that come. It reads pgoutput, so the server needs Postgres 14 or later with wal_level = logical, and no extension.
//
// # Setting up
//
//  1. [DescribeTables] reads the columns, types and keys of the tables. Package arrowconv lists the Arrow types.
//  2. [Publication.Create] publishes them, and takes all other tables out of that publication.
//  3. [Slot.Create] makes the slot, after the publication. It returns a [Snapshot] that shows the tables just as they are
//     where the slot's changes begin, so a consumer that needs the existing rows copies them under it.
//
// Postgres keeps its log from the slot's position on. Drop a slot that is no longer read, or the source's disk fills up.
//
// # Reading
//
// A [Reader] names the slot, the publications and the tables, and starts a [Feed] in one of three ways:
//
//   - [Reader.Peek] reads a [Window] of the log over an ordinary session, and then ends. It suits a job that runs now
//     and then. [Slot.Pending] gives the window up to the present.
//   - [Reader.PeekInForks] has several temporary copies of the slot decode such a window at once. It suits a large backlog.
//   - [Reader.Stream] reads over a replication session until it is closed. It suits a process that stays up.
//
// Each way the consumer calls Next for a [Batch], applies it, releases it, makes its own data durable, and confirms
// the batch's End. What is not confirmed is read again by the next feed. A crash can come between the consumer's commit
// and the confirmation. To apply each change exactly once, store End in the same transaction as the data, and start the
// next feed from there:
//
//	window, err := slot.Pending(ctx) // It starts at the slot's position, which may be behind the consumer's.
//	window.From = stored             // This is the last End that was committed, or at first the snapshot's At.
//	feed := reader.Peek(ctx, window)
//
// [Reader.Stream] takes that position as an argument, and confirms it at once.
//
// # Net effect
//
// A batch holds no events. For each table it has the [Changes] that lead from the state before it to the state after it,
// so a row that was updated a thousand times costs one delete and one insert, and a row that came and went costs
// nothing. They apply in this order:
//
//  1. If Truncated is set, remove all rows.
//  2. Remove the rows whose keys [Changes.Deletes] yields. An update is a delete and an insert, even of the key.
//  3. Add the rows of [Changes.Inserts] and of [Changes.Patches].
//
// A table without a key must have REPLICA IDENTITY FULL, and is a multiset: Deletes yields whole rows, and each removes one
// equal row. Fields have the names of the table's columns. Where two names would be equal, the later gets a number.
//
// # Values that Postgres does not send
//
// An update leaves out a large value that is stored out of line (TOAST) and has not changed. If the batch has the value
// from an earlier change, it is filled in. Otherwise the row is among the Patches instead of the Inserts, with the key
// under which the consumer has the value, and the consumer must look it up before it applies the deletes.
// [Changes.Summary] says whether there are any. A table with REPLICA IDENTITY FULL never has patches.
//
// # Transactions and memory
//
// A batch ends between two transactions, unless one transaction is larger than [Reader.BatchBytes]. That one comes in
// pieces, of which all but the last have an End of 0. Batches and records live outside Go's heap, and must be released.
//
// # Errors
//
// A [*ResyncError] means that one table must be copied again, such as after a column has changed its type.
// [ErrUnreadable] means that the slot is lost, or is past the position that a feed was to start from. Other failures with
// a known cause are an [*Error], with a code and a hint. Among them is a publication that does not send every change of
// the described tables, which each feed checks at its start. A publication that is altered while a feed is open, or
// altered and put back between two, passes unnoticed.
//
// The log holds no DDL, so a statement that changes rows without logging them, such as ALTER COLUMN TYPE with USING or
// the DROP of a partition, may pass unnoticed. Package loader compares the catalog between runs to catch those.
//
// # Beyond a mirror
//
// The optional fields of [Table] keep every version of a row, keep deleted rows, filter rows, compute columns, or collect
// keys only.
package cdc
