-- Prepared transactions come once and only if they commit, wherever the log is cut.
-- @server own
create table t (id int primary key, v text);
create table keyless (n int, v text);
alter table keyless replica identity full;
create table busy (id serial primary key, v text);
insert into t select n, 'first' from generate_series(1, 10) n;
insert into keyless values (1, 'a'), (1, 'a'), (2, 'b');
-- @sync

-- Two transactions are prepared before the cuts, and end after them.
-- @set decoders 3
begin;
update t set v = 'kept' where id = 1;
delete from keyless where n = 2;
prepare transaction 'kept';
begin;
update t set v = 'undone' where id = 2;
insert into keyless values (3, 'undone');
prepare transaction 'undone';
insert into busy (v) select 'a' from generate_series(1, 200);
checkpoint;
insert into busy (v) select 'b' from generate_series(1, 200);
rollback prepared 'undone';
commit prepared 'kept';
update t set id = 11 where id = 1;
-- @sync merge
-- @cut prepared early

-- Two others outlast a sync that commits as it goes, so the slot moves past their changes.
-- @set commit-often true
begin;
delete from t where id = 3;
insert into keyless values (1, 'a');
prepare transaction 'late';
begin;
delete from t where id = 4;
prepare transaction 'never';
update busy set v = 'c' where id <= 200;
checkpoint;
update busy set v = 'd' where id > 200;
-- @sync merge
-- @cut prepared
-- @table t unchanged
delete from busy where id % 2 = 0;
checkpoint;
update busy set v = 'e';
commit prepared 'late';
insert into t values (3, 'again');
rollback prepared 'never';
-- @sync merge
-- @cut prepared
-- @query select id, v from lake.public.t where id in (2, 3, 4, 11) order by id
-- = 2 | first
-- = 3 | again
-- = 4 | first
-- = 11 | kept

-- The cuts fall before and after DDL in a transaction that is then prepared.
-- @set commit-often false
-- @set windows 3
begin;
insert into t select n, 'before' from generate_series(100, 300) n;
alter table t add extra int default 7;
insert into t select n, 'after', n from generate_series(400, 600) n;
prepare transaction 'altering';
insert into busy (v) select 'f' from generate_series(1, 200);
commit prepared 'altering';
begin;
alter table t drop v;
update t set extra = 0 where id < 200;
prepare transaction 'dropping';
rollback prepared 'dropping';
update t set v = 'last' where id % 50 = 0;
-- @sync merge
-- @cut transaction ddl prepared

-- A copy must wait for a prepared transaction.
begin;
insert into keyless values (4, 'during');
prepare transaction 'blocking';
create table later (id int primary key);
insert into later values (1);
-- @set lock-timeout 500ms
-- @slot
-- @sync fails tables_set_aside pg_prepared_xacts
-- @set lock-timeout 1m
commit prepared 'blocking';
-- @sync
-- @table later copied
-- @table keyless merged
