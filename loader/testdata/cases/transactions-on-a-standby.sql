-- A standby's log is cut inside open and prepared transactions and around DDL, and a copy waits for those that have written.
-- @server standby
-- @postgres 16-
create table t (id int primary key, v text);
create table busy (n int, v text);
alter table busy replica identity full;
insert into t select n, 'first' from generate_series(1, 10) n;
create table later (id int primary key);
insert into later values (1);
-- @slot
drop publication everything;
-- @slot
create publication everything for table t, busy;
-- @sync

-- @set decoders 3
-- @set windows 3
begin;
insert into t select n, 'before' from generate_series(100, 300) n;
alter table t add extra int default 7;
insert into t select n, 'after', n from generate_series(400, 600) n;
prepare transaction 'altering';
begin;
insert into busy values (0, 'undone');
prepare transaction 'undone';
insert into busy select n, 'a' from generate_series(1, 300) n;
checkpoint;
commit prepared 'altering';
rollback prepared 'undone';
delete from t where id % 3 = 0;
-- @sync merge
-- @cut transaction ddl prepared

-- This one outlasts a sync that commits as it goes, so the slot moves past its changes.
-- @set commit-often true
begin;
update t set id = -id where id < 10;
prepare transaction 'late';
update busy set v = 'b' where n <= 150;
checkpoint;
update busy set v = 'c' where n > 150;
-- @sync merge
-- @cut prepared early
-- @table t unchanged
update busy set v = 'd';
commit prepared 'late';
insert into t values (1, 'again');
-- @sync merge
-- @cut prepared
-- @query select id, v from lake.public.t where abs(id) = 1 order by id
-- = -1 | first
-- = 1 | again

-- The stream will lack what a transaction wrote before its table was published, so a copy must not begin before its end.
begin;
insert into later values (2);
prepare transaction 'unpublished';
-- @slot
alter publication everything add table later;
-- @set lock-timeout 500ms
-- @slot
-- @sync fails tables_set_aside still open
-- @set lock-timeout 1m
commit prepared 'unpublished';
-- @sync
-- @table later copied copied=2
