-- A refreshed table may have NULL for a key that does not fit, and then cannot find its rows by their keys.
create table t (k numeric(3, 1) primary key, v text);
insert into t values (1, 'a'), (2, 'b'), ('NaN', 'c');
-- @set refresh t
-- @set range-bytes 1048576
-- @set unfit null
-- @differs t
-- @sync
update t set v = 'd' where k = 'NaN';
delete from t where k = 1;
-- @sync
-- @query from lake.public.t order by v
-- = 2.0 | b
-- = NULL | d
delete from t where k = 'NaN';
-- @equal t
-- @sync
