// Package fleet spreads pipelines over worker processes with Temporal, which does all scheduling, queueing and retrying.
//
// [Dial] connects to one task queue. A process then takes one or more of these parts:
//
//   - [Client.Work] makes it a worker, which copies ranges of tables and runs the scheduled syncs and maintenance.
//   - [Client.Copier] gives loader.Sync a copier that hands its ranges to the workers. The sync itself commits them.
//   - [Client.Schedule] has the workers sync and maintain pipelines at intervals.
//   - [Client.Status] reports the workers, and each schedule's last run and lag.
//
// All workers of a queue must know the same pipelines, and each lake needs a Postgres catalog and an object store.
//
// Each workflow runs one activity and ends, so no history grows. A history holds a pipeline's name but none of its
// secrets, which every worker reads from its own configuration.
//
// An error is a *fault.Error, or a *loader.Error if it comes from a pipeline.
package fleet
