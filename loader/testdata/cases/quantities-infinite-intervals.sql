-- No DECIMAL holds an infinite interval, so its column is widened, or as a key becomes text.
-- @postgres 17-
create table t (id int primary key, i interval, list interval[]);
create table keyed (i interval primary key);
insert into t values (1, '1 year', '{1 day}');
-- @sync
insert into t values (2, 'infinity', '{-infinity,NULL}');
insert into keyed values ('infinity'), ('1 day');
-- @sync
insert into t values (3, '-infinity', '{}'), (4, '-0.000001 s', null);
-- @sync merge
-- @query select i, i__text from lake.public.t order by i
-- = -inf | -infinity
-- = -1e-06 | -00:00:00.000001
-- = 31104000.0 | 1 year
-- = inf | infinity
-- @query select min(i) from lake.public.keyed
-- = 1 day
