package pgoutput

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var history = []string{
	`CREATE TYPE tone AS ENUM ('low', 'high');
	 CREATE TABLE keyed (id int PRIMARY KEY, tone tone, amount numeric(8, 2), body text);
	 ALTER TABLE keyed ALTER body SET STORAGE EXTERNAL;
	 CREATE TABLE "whole é" (a int, b text);
	 ALTER TABLE "whole é" REPLICA IDENTITY FULL;
	 CREATE TABLE bare ();
	 CREATE PUBLICATION everything FOR ALL TABLES`,
	`SELECT pg_create_logical_replication_slot('recording', 'pgoutput')`,
	`INSERT INTO keyed VALUES (1, 'low', 1.5, repeat('x', 20000)), (2, NULL, NULL, '');
	 UPDATE keyed SET amount = 2;
	 UPDATE keyed SET id = 3 WHERE id = 1;
	 DELETE FROM keyed WHERE id = 2`,
	`INSERT INTO "whole é" VALUES (1, NULL); UPDATE "whole é" SET b = 'é'; DELETE FROM "whole é";
	 INSERT INTO bare DEFAULT VALUES;
	 SELECT pg_logical_emit_message(false, 'loose', ''), pg_logical_emit_message(true, 'line', '\x00ff'::bytea)`,
	`SELECT coalesce(pg_replication_origin_oid('elsewhere'), pg_replication_origin_create('elsewhere'))`,
	`SELECT pg_replication_origin_session_setup('elsewhere');
	 SELECT pg_replication_origin_xact_setup('0/1', now());
	 TRUNCATE keyed, bare RESTART IDENTITY`,
}

func TestParseAgreesWithPglogrepl(t *testing.T) {
	url := testenv.Database(t)
	for _, sql := range history {
		testenv.Exec(t, url, sql)
	}
	conn := testenv.Connect(t, url)
	seen := map[string]bool{}
	for _, isBinary := range []string{"false", "true"} {
		rows, err := conn.Query(t.Context(), `SELECT data FROM pg_logical_slot_peek_binary_changes('recording', NULL, NULL,
			'proto_version', '1', 'publication_names', 'everything', 'messages', 'true', 'binary', $1)`, isBinary)
		if err != nil {
			t.Fatal(err)
		}
		stream, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
		if err != nil {
			t.Fatal(err)
		}
		var got Message // shared, to show that nothing is left of the message before
		for _, data := range stream {
			if err := Parse(data, &got); err != nil {
				t.Fatalf("%.100q: %v", data, err)
			}
			if want := oracle(t, data); !reflect.DeepEqual(got, want) {
				t.Errorf("%.100q:\n got %+v\nwant %+v", data, got, want)
			}
			noteFeatures(seen, &got)
			assertOnlyWholeParses(t, data)
		}
	}
	for _, feature := range []string{
		"B", "C", "O", "R", "Y", "T", "M", "I", "I empty", "U", "U key", "U old", "D key", "D old", "tag n", "tag u", "tag t", "tag b",
	} {
		if !seen[feature] {
			t.Errorf("the streams hold no %q", feature)
		}
	}
}

func noteFeatures(seen map[string]bool, m *Message) {
	feature := string(rune(m.Kind))
	switch {
	case m.OldIsKey:
		feature += " key"
	case m.Old != nil:
		feature += " old"
	case m.New != nil && len(m.New) == 0:
		feature += " empty"
	}
	seen[feature] = true
	for _, cell := range cells(m.New) {
		seen[fmt.Sprintf("tag %c", cell.Tag())] = true
	}
}

func assertOnlyWholeParses(t *testing.T, data []byte) {
	t.Helper()
	for n := range data {
		if Parse(data[:n], new(Message)) == nil {
			t.Errorf("the first %d bytes of %.100q are accepted", n, data)
		}
	}
	if Parse(append(data[:len(data):len(data)], 0), new(Message)) == nil {
		t.Errorf("%.100q is accepted with a further byte", data)
	}
}

func oracle(t *testing.T, data []byte) Message {
	t.Helper()
	// pglogrepl ignores the further byte, without which it refuses an insert of no columns as too short.
	parsed, err := pglogrepl.Parse(append(data[:len(data):len(data)], 0))
	if err != nil {
		t.Fatal(err)
	}
	epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	m := Message{Kind: Kind(parsed.Type())}
	var before, after *pglogrepl.TupleData
	switch p := parsed.(type) {
	case *pglogrepl.BeginMessage:
		m.CommitLSN, m.CommitTime = uint64(p.FinalLSN), p.CommitTime.Sub(epoch).Microseconds()
		m.XID = p.Xid
	case *pglogrepl.CommitMessage:
		m.CommitLSN, m.EndLSN, m.CommitTime = uint64(p.CommitLSN), uint64(p.TransactionEndLSN), p.CommitTime.Sub(epoch).Microseconds()
	case *pglogrepl.RelationMessage:
		m.RelationID, m.Relation = p.RelationID, &Relation{p.RelationID, p.Namespace, p.RelationName, p.ReplicaIdentity, []Column{}}
		for _, c := range p.Columns {
			m.Relation.Columns = append(m.Relation.Columns, Column{c.Name, c.Flags == 1, c.DataType, c.TypeModifier})
		}
	case *pglogrepl.InsertMessage:
		m.RelationID, after = p.RelationID, p.Tuple
	case *pglogrepl.UpdateMessage:
		m.RelationID, m.OldIsKey, before, after = p.RelationID, p.OldTupleType == 'K', p.OldTuple, p.NewTuple
	case *pglogrepl.DeleteMessage:
		m.RelationID, m.OldIsKey, before = p.RelationID, p.OldTupleType == 'K', p.OldTuple
	case *pglogrepl.TruncateMessage:
		m.Truncated = p.RelationIDs
	case *pglogrepl.LogicalDecodingMessage:
		m.Prefix, m.Content, m.Transactional = []byte(p.Prefix), p.Content, p.Transactional
	}
	m.Old, m.OldCount, _ = oracleTuple(before)
	m.New, m.NewCount, m.Unsent = oracleTuple(after)
	return m
}

func oracleTuple(data *pglogrepl.TupleData) (t Tuple, count int, unsent bool) {
	if data == nil {
		return nil, 0, false
	}
	t = Tuple{}
	for _, c := range data.Columns {
		t = append(t, c.DataType)
		if c.DataType == pglogrepl.TupleDataTypeText || c.DataType == pglogrepl.TupleDataTypeBinary {
			t = append(t, TextCell(c.Data)[1:]...)
		}
		unsent = unsent || c.DataType == pglogrepl.TupleDataTypeToast
	}
	return t, len(data.Columns), unsent
}
