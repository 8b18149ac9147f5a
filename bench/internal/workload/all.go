package workload

import (
	"math"
	"slices"
)

// All returns every workload at a scale.
func All(scale float64) []Workload {
	s := scaler(scale)
	all := slices.Concat(s.onLineitem(), s.onOtherKeys(), s.onOtherTables(), s.onSmallTables(), s.grown())
	groups := []string{Copy, CatchUp, Differences, Idle, Commands, Follow}
	slices.SortStableFunc(all, func(a, b Workload) int { return slices.Index(groups, a.Group) - slices.Index(groups, b.Group) })
	return all
}

// scaler takes the sizes of scale 1 to another.
type scaler float64

// of rounds up, but not for the error of the multiplication.
func (s scaler) of(full int64) int64 { return max(int64(math.Ceil(float64(full)*float64(s)-1e-6)), 1) }

// rows leaves a churn a thousand keys to choose from.
func (s scaler) rows(full int64) int64 { return max(s.of(full), 1000) }

func (s scaler) lineitem() items { return items{rows: s.rows(3_000_000)} }

func (s scaler) scattered() Churn { return s.lineitem().scattered(s.of(97_800), s.of(1000)) }

func (s scaler) fewChanges() Churn { return s.lineitem().scattered(100, 10) }

func (s scaler) onLineitem() []Workload {
	const month = "SELECT sum(price) FROM {schema}.lineitem WHERE shipped >= '2021-03-01' AND shipped < '2021-04-01'"
	lineitem := s.lineitem()
	scattered := s.scattered()
	syncs := min(s.of(200), 200) + 1
	all := []Workload{
		{Name: "lineitem", Group: Copy, Query: month},
		{Name: "partitioned", Group: Copy, Query: month, Shape: partitioned, Against: "lineitem"},
		{Name: "vortex", Group: Copy, Query: month, Shape: vortex, Against: "lineitem"},
		{Name: "masked", Group: Copy, Shape: masked, Against: "lineitem"},
		{Name: "filtered", Group: Copy, Shape: filtered, Against: "lineitem"},
		{Name: "iceberg", Group: Copy, Shape: published, Against: "lineitem"},
		{Name: "fleet", Group: Copy, Shared: true, Against: "lineitem"},

		{Name: "scattered", Group: CatchUp, Churn: scattered},
		{Name: "history", Group: CatchUp, Churn: scattered, Shape: history, Against: "scattered"},
		{Name: "soft-delete", Group: CatchUp, Churn: scattered, Shape: softDelete, Against: "scattered"},
		{Name: "masked-changes", Group: CatchUp, Churn: scattered, Shape: masked, Against: "scattered"},
		{Name: "filtered-changes", Group: CatchUp, Churn: scattered, Shape: filtered, Against: "scattered"},
		{Name: "iceberg-changes", Group: CatchUp, Churn: scattered, Shape: published, Against: "scattered"},
		{Name: "object-store-changes", Group: CatchUp, Churn: scattered, Shared: true, Against: "scattered"},
		{Name: "one-transaction", Group: CatchUp, Churn: lineitem.scattered(s.of(97_800), 1).unsampled(), Against: "scattered"},
		{Name: "hot-keys", Group: CatchUp, Churn: lineitem.hotKeys(s.of(1_000_000), s.of(1000))},
		{Name: "append", Group: CatchUp, Churn: lineitem.appendOnly(s.of(1_000_000), s.of(1000))},
		{Name: "few-changes", Group: CatchUp, Churn: s.fewChanges()},
		{Name: "iceberg-few", Group: CatchUp, Churn: s.fewChanges(), Shape: published, Against: "few-changes"},
		{Name: "object-store-few", Group: CatchUp, Churn: s.fewChanges(), Shared: true, Against: "few-changes"},
		{Name: "aged", Group: CatchUp, Churn: lineitem.scattered(syncs*min(100, lineitem.rows/10/syncs), syncs).aged()},

		{Name: "no-slot-idle", Group: Differences, NoSlot: true},
		{Name: "no-slot-few", Group: Differences, NoSlot: true, Churn: s.fewChanges()},
		{Name: "no-slot-scattered", Group: Differences, NoSlot: true, Churn: scattered},
		{Name: "lost-slot", Group: Differences, Churn: lineitem.scattered(s.of(3000), s.of(100))},

		{Name: "export", Group: Commands, Command: exportParquet},
		{Name: "export-iceberg", Group: Commands, Command: exportIceberg, Against: "export"},
		{Name: "export-vortex", Group: Commands, Command: exportVortex, Against: "export"},
		{Name: "query", Group: Commands, Command: queryAll},
		{Name: "maintain", Group: Commands, Command: maintain, Churn: scattered, Against: "lineitem"},
		{Name: "purge", Group: Commands, Command: purge, Churn: s.fewChanges(), Against: "lineitem"},
	}
	dataset := lineitem.dataset()
	for i := range all {
		all[i].Dataset = dataset
	}
	return all
}

// onOtherKeys varies a third of scattered. These cannot share their tables, so each adds the time to generate its own.
func (s scaler) onOtherKeys() []Workload {
	variant := func(name string, lineitem items) Workload {
		lineitem.rows = s.rows(1_000_000)
		churn := lineitem.scattered(s.of(32_600), s.of(333)).unsampled()
		return Workload{Name: name, Group: CatchUp, Dataset: lineitem.dataset(), Churn: churn, Against: "integer-keys"}
	}
	plain := variant("integer-keys", items{})
	plain.Against = ""
	textPath := variant("text-path", items{})
	textPath.Dataset = together(textPath.Dataset, keywords())
	textPath.Churn = textPath.Churn.withKeywords()
	coded := items{rows: s.rows(1_000_000), column: "code text", value: "'item-' || md5('code' || n)", identity: "ADD PRIMARY KEY (code)"}
	log := items{rows: coded.rows, identity: "REPLICA IDENTITY DEFAULT"}
	return []Workload{
		plain,
		variant("text-keys", coded),
		variant("composite-keys", items{identity: "ADD PRIMARY KEY (order_id, line, status)"}),
		variant("keyless", items{identity: "REPLICA IDENTITY FULL"}),
		variant("generated", items{column: "total numeric(18,2) GENERATED ALWAYS AS (quantity * price) STORED"}),
		textPath,
		{Name: "no-slot-text-keys", Group: Differences, NoSlot: true, Dataset: coded.dataset(), Churn: coded.scattered(100, 10)},
		{Name: "no-slot-log", Group: Differences, NoSlot: true, Dataset: log.dataset(), Churn: log.appendOnly(s.of(10_000), s.of(100))},
	}
}

func (s scaler) onOtherTables() []Workload {
	customers := s.rows(200_000)
	store := shop(customers)
	attachments := toast(max(s.of(10_000), 20))
	accounts := bank(s.rows(1_000_000))
	return []Workload{
		{Name: "narrow", Group: Copy, Dataset: narrow(s.rows(10_000_000))},
		{Name: "wide", Group: Copy, Dataset: wide(s.rows(200_000))},
		{Name: "documents", Group: Copy, Dataset: documents(s.rows(1_000_000))},
		{Name: "shop", Group: Copy, Dataset: store},
		{Name: "toast", Group: Copy, Dataset: attachments},
		{Name: "vectors", Group: Copy, Dataset: vectors(s.of(200_000))},
		{Name: "object-store", Group: Copy, Dataset: items{rows: s.rows(220_000)}.dataset(), Shared: true},

		{Name: "checkouts", Group: CatchUp, Dataset: store, Churn: checkouts(customers, s.of(100_000))},
		{Name: "toast-updates", Group: CatchUp, Dataset: attachments, Churn: renames(attachments.Rows), Against: "toast"},
		{Name: "pgbench", Group: CatchUp, Dataset: accounts, Churn: bankTransfers(accounts.Accounts, s.of(100_000))},

		{Name: "follow", Group: Follow, Dataset: accounts},
	}
}

// onSmallTables lets the tables grow beyond scale 1 instead of their number, because each takes some of the server's few locks.
func (s scaler) onSmallTables() []Workload {
	count := min(max(s.of(1000), 12), 1000)
	each := max(s, 1).of(1000)
	many := smallTables(int(count), each)
	turns := inTurn(count/2, each, min(s.of(20), 20)+1).aged()
	return []Workload{
		{Name: "many-tables", Group: Copy, Dataset: many},
		{Name: "aged-tables", Group: CatchUp, Dataset: smallTables(int(count/2), each), Churn: turns},
		{Name: "no-slot-tables", Group: Differences, NoSlot: true, Dataset: many, Churn: inTurn(count, each, 1).unsampled()},
		{Name: "idle-few", Group: Idle, Dataset: smallTables(10, each)},
		{Name: "idle-many", Group: Idle, Dataset: many},
		{Name: "check", Group: Commands, Dataset: many, Command: check, Against: "idle-many"},
		{Name: "status", Group: Commands, Dataset: many, Command: status, Against: "idle-many"},
	}
}

func (s scaler) grown() []Workload {
	five := 5 * s
	ten := 10 * s
	largest := ten.lineitem().dataset()
	return []Workload{
		{Name: "scattered-5x", Group: CatchUp, Large: true, Dataset: five.lineitem().dataset(), Churn: five.scattered(), Against: "scattered"},
		{Name: "scattered-10x", Group: CatchUp, Large: true, Dataset: largest, Churn: ten.scattered(), Against: "scattered"},
		{Name: "few-changes-10x", Group: CatchUp, Large: true, Dataset: largest, Churn: ten.fewChanges(), Against: "few-changes"},
	}
}
