-- A column falls back to text until a resync, be it a key, and then takes changes as text.
-- @set unfit text
create table t (k numeric primary key, list int[], at timestamp);
create table p (id int primary key, n numeric(3, 1)) partition by list (id);
create table p1 partition of p for values in (1);
insert into t values (1.50, '{1}', '2020-01-01');
insert into p values (1, 1);
-- @sync
insert into t values (0.0000000001, '[0:0]={1}', '294276-01-01');
create table p2 partition of p for values in (2);
insert into p values (2, 'NaN');
-- @sync
-- @table t copied does not fit
-- @table p copied does not fit
-- @warning column k of public.t is VARCHAR from now on
delete from t where k < 1;
update t set list = '{2}';
-- @sync merge
-- @query select k, typeof(k), typeof(list), typeof(t.at) from lake.public.t
-- = 1.50 | VARCHAR | VARCHAR | VARCHAR
alter table t alter k type int;
-- @sync
