-- The lake gets NULL and keeps the original. A keyless row with such a NULL can still be deleted. An unfit key stops the run.
create table t (id int primary key, n numeric, list int[]);
create table bag (n numeric(3, 1));
alter table bag replica identity full;
create table keyed (k numeric primary key);
insert into t values (1, 'NaN', '{{1}}'), (2, 2, '{2}');
insert into bag values ('NaN'), ('NaN'), (null), (1);
-- @set unfit null
-- @differs t n list
-- @differs bag
-- @sync
-- @warning the originals are in _lakeferry.unfit_default
insert into t values (3, 1e-10, '{3}');
delete from bag where ctid = '(0,1)';
-- @sync merge
-- @query from lake.public.t order by id
-- = 1 | NULL | NULL
-- = 2 | 2.000000000 | [2]
-- = 3 | NULL | [3]
-- @query select count(*), count(n) from lake.public.bag
-- = 3 | 1
-- @slot
-- @query select source_table, source_column, key, value from lake._lakeferry.unfit_default order by all
-- = bag | n |  | NaN
-- = bag | n |  | NaN
-- = t | list | (id)=(1) | {{1}}
-- = t | n | (id)=(1) | NaN
-- = t | n | (id)=(3) | 0.0000000001
insert into keyed values ('NaN');
-- @slot
-- @sync refused value_unfit it cannot be NULL
