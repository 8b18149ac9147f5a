-- A number that no DECIMAL holds makes its column a DOUBLE with a companion, once. Keys stay exact.
create domain ratio as numeric;
create table t (id int primary key, n numeric, r ratio, list numeric[], note text);
create table keyed (k numeric primary key, n numeric);
create table bag (n numeric);
alter table bag replica identity full;
insert into t values (1, 2000, 1, '{1.50}', 'a'), (2, 300, 2, '{}', 'b');
insert into bag values (1.0), (1.00);
-- @sync
insert into t values (3, 200 / 7.0, 'NaN', '{1e50,NULL}', 'c');
insert into keyed values (1e50, 1e50), (1e50 + 1, 1e50 + 1);
insert into bag values (1e50), (1e50 + 1), ('NaN');
-- @sync
-- @warning column n of public.t is DOUBLE, with its exact values in a companion column, from now on
-- @query select column_name, column_type from (describe lake.public.t)
-- = id | INTEGER
-- = n | DOUBLE
-- = r | DOUBLE
-- = list | DOUBLE[]
-- = note | VARCHAR
-- = n__text | VARCHAR
-- = r__text | VARCHAR
-- = list__text | VARCHAR
-- @query select max(n), count(*) filter (n > 299) from lake.public.t
-- = 2000.0 | 2
-- @query select distinct typeof(k), typeof(n) from lake.public.keyed
-- = VARCHAR | DOUBLE
insert into t (id, n) values (4, 1e400), (5, -1e-400), (6, '-Infinity'), (7, null), (8, 5e-324);
-- This one is stored out of line, and is not sent when its row changes.
insert into t (id, n) select 9, ('0.' || string_agg((1000 + i * i % 8999)::text, ''))::numeric from generate_series(1, 4000) i;
delete from keyed where k = 1e50;
delete from bag where n::text in ('1.0', 'NaN') or n = 1e50;
-- @sync merge
update t set note = 'kept', id = 19 where id = 9;
-- @sync merge
-- @query select id, n from lake.public.t where id in (4, 5, 6) order by id
-- = 4 | inf
-- = 5 | 0.0
-- = 6 | -inf
-- An array that is no list, and a column that joins the key, become text.
update t set list = '{{1},{2}}' where id = 1;
alter table keyed drop constraint keyed_pkey, add primary key (n);
-- @sync
-- @query select distinct typeof(list) from lake.public.t union all select distinct typeof(n) from lake.public.keyed
-- = VARCHAR
-- = VARCHAR
