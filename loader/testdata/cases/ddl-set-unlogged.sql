-- Postgres refuses to make a published table unlogged. It agrees once the table is refreshed, and so no longer published.
-- @setup
create table t (id int primary key);
insert into t values (1);
-- @sync
-- @tolerate 55000
alter table t set unlogged;
-- @tolerate
insert into t values (2);
-- @sync merge
-- @table t merged
-- @set refresh t
-- @sync
alter table t set unlogged;
insert into t values (3);
-- @sync
-- @table t refreshed
