package workload

import "fmt"

// Churn is a series of numbered steps, spread evenly over transactions. Each step changes the same number of rows.
type Churn struct {
	// body is PL/pgSQL that takes the steps from lo up to, but not including, hi.
	body                         string
	steps, perStep, transactions int64
	// sampleSteps come first and end with a commit, so that a slow baseline can stop there and be verified.
	sampleSteps int64
	// earlier counts the transactions that are synced one by one before the timed ones.
	earlier int64
	// perTransaction counts the rows that body changes apart from its steps.
	perTransaction int64
}

func newChurn(body string, steps, perStep, transactions int64) Churn {
	// A statement per change takes some seconds for 200 changes.
	sample := min(max(steps*perStep/20, 10), 200)
	return Churn{body: body, steps: steps, perStep: perStep, transactions: transactions, sampleSteps: min(sample/perStep, steps)}
}

func (c Churn) unsampled() Churn {
	c.sampleSteps = 0
	return c
}

// aged leaves only the last transaction to be timed.
func (c Churn) aged() Churn {
	c.sampleSteps = 0
	c.earlier = c.transactions - 1
	return c
}

// before counts the steps before a transaction.
func (c Churn) before(transaction int64) int64 { return c.steps * transaction / max(c.transactions, 1) }

// Earlier returns the statements of each transaction that is synced before Sample and Rest.
func (c Churn) Earlier() (transactions [][]string) {
	for i := range c.earlier {
		transactions = append(transactions, c.statements(c.before(i), c.before(i+1)))
	}
	return transactions
}

// Aged reports whether there is such a transaction.
func (c Churn) Aged() bool { return c.earlier > 0 }

// Changes counts the rows that Sample and Rest insert, update and delete.
func (c Churn) Changes() int64 {
	return (c.steps-c.before(c.earlier))*c.perStep + (c.transactions-c.earlier)*c.perTransaction
}

// EarlierChanges counts those of Earlier.
func (c Churn) EarlierChanges() int64 { return c.before(c.earlier) * c.perStep }

// SampleChanges counts those of Sample alone.
func (c Churn) SampleChanges() int64 { return c.sampleSteps * c.perStep }

// Sample returns the statements that make the first changes.
func (c Churn) Sample() []string { return c.statements(0, c.sampleSteps) }

// Rest returns the statements that make the changes after Sample's.
func (c Churn) Rest() []string { return c.statements(c.before(c.earlier)+c.sampleSteps, c.steps) }

// statements waits only for the last commit to be flushed, which a slot needs in order to see them all.
func (c Churn) statements(from, to int64) []string {
	if from == to {
		return nil
	}
	return []string{seed, fmt.Sprintf(`
		DO $$ DECLARE lo bigint; hi bigint; BEGIN
			FOR tx IN 1..%[1]d LOOP
				lo := greatest(%[2]d::bigint * (tx - 1) / %[1]d, %[3]d);
				hi := least(%[2]d::bigint * tx / %[1]d, %[4]d);
				CONTINUE WHEN lo >= hi;
				%[5]s
				IF hi < %[4]d THEN SET LOCAL synchronous_commit = off; END IF;
				COMMIT;
			END LOOP;
		END $$`, c.transactions, c.steps, from, to, c.body)}
}

// shuffled maps the numbers below rows to distinct keys all over the table: the factor is a prime above any rows.
func shuffled(number string, rows int64) string {
	return fmt.Sprintf("(1 + (%s)::numeric * 29996224275833 %% %d)::bigint", number, rows)
}

func updateItems(key, from, to string) string {
	return fmt.Sprintf(`UPDATE lineitem SET quantity = quantity + 1, changed_at = changed_at + '1 hour'
		WHERE id = ANY (ARRAY(SELECT %s FROM generate_series(%s, %s - 1) k));`, key, from, to)
}

func (i items) insert(from, to string) string {
	return fmt.Sprintf("INSERT INTO lineitem SELECT %s FROM generate_series(%d + %s + 1, %[2]d + %[4]s) n;", i.values(), i.rows, from, to)
}

// scattered updates seven rows, inserts two and deletes one in each step, and touches no row twice.
func (i items) scattered(steps, transactions int64) Churn {
	remove := fmt.Sprintf("DELETE FROM lineitem WHERE id = ANY (ARRAY(SELECT %s FROM generate_series(lo, hi - 1) k));",
		shuffled(fmt.Sprintf("%d - k", i.rows-1), i.rows))
	return newChurn(updateItems(shuffled("k", i.rows), "7 * lo", "7 * hi")+i.insert("2 * lo", "2 * hi")+remove, steps, 10, transactions)
}

// hotKeys updates the same thousand rows again and again. A transaction must not have more steps than that.
func (i items) hotKeys(steps, transactions int64) Churn {
	return newChurn(updateItems(shuffled("k % 1000", i.rows), "lo", "hi"), steps, 1, transactions)
}

func (i items) appendOnly(steps, transactions int64) Churn {
	return newChurn(i.insert("lo", "hi"), steps, 1, transactions)
}

// withKeywords has each transaction also update a row of that table.
func (c Churn) withKeywords() Churn {
	c.body += "UPDATE keywords SET uses = uses + 1 WHERE id = 1 + lo % 100;"
	c.perTransaction = 1
	return c.unsampled()
}

// renames updates a fifth of the attachments. It leaves their content alone, so Postgres does not send that.
func renames(rows int64) Churn {
	return newChurn(fmt.Sprintf(
		"UPDATE attachments SET name = 'old ' || name WHERE id = ANY (ARRAY(SELECT %s FROM generate_series(lo, hi - 1) k));",
		shuffled("k", rows)), rows/5, 1, 100).unsampled()
}

// inTurn has each transaction update twenty rows in each of the next tenth of the small tables.
func inTurn(tables, rows, transactions int64) Churn {
	changed := (tables + 9) / 10
	return newChurn(fmt.Sprintf(`
		FOR i IN lo * %[1]d .. hi * %[1]d - 1 LOOP
			EXECUTE format('UPDATE small_%%s SET amount = amount + 1 WHERE id = ANY ($1)', lpad((i %% %[2]d)::text, 4, '0'))
			USING ARRAY(SELECT %[3]s FROM generate_series(20 * lo, 20 * lo + 19) k);
		END LOOP;`, changed, tables, shuffled("k", rows)), transactions, 20*changed, transactions)
}

// bankTransfers makes pgbench's transaction: three updates and an insert.
func bankTransfers(accounts, transactions int64) Churn {
	return newChurn(fmt.Sprintf(`
		DECLARE
			a int := 1 + floor(random() * %d);
			t int := 1 + floor(random() * %d);
			b int := 1 + floor(random() * %d);
			delta int := floor(random() * 10001) - 5000;
		BEGIN
			UPDATE accounts SET balance = balance + delta WHERE id = a;
			UPDATE tellers SET balance = balance + delta WHERE id = t;
			UPDATE branches SET balance = balance + delta WHERE id = b;
			INSERT INTO history VALUES (hi + 1, t, b, a, delta, '2025-01-01'::timestamp + hi * interval '10 ms');
		END;`, accounts, Tellers, Branches), transactions, 4, transactions)
}

// checkouts makes small transactions over all tables of the shop. Each updates a customer and an order, inserts an order and an
// event, and deletes the oldest event.
func checkouts(customers, transactions int64) Churn {
	return newChurn(fmt.Sprintf(`
		DECLARE
			buyer uuid := md5('customer' || 1 + floor(random() * %[1]d))::uuid;
			earlier uuid := md5('order' || 1 + floor(random() * (3 * %[1]d + lo)))::uuid;
		BEGIN
			UPDATE customers SET visits = visits + 1, seen_at = seen_at + '1 hour' WHERE id = buyer;
			UPDATE orders SET state = 'shipped' WHERE id = earlier;
			INSERT INTO orders SELECT %[2]s FROM (SELECT 3 * %[1]d + hi) numbers (n);
			INSERT INTO events SELECT %[3]s FROM (SELECT 6 * %[1]d + hi) numbers (n);
			DELETE FROM events WHERE id = md5('event' || hi)::uuid;
		END;`, customers, orderValues(customers), eventValues), transactions, 5, transactions)
}
