-- Amounts and durations are numbers, in copies and changes, in lists, domains, keys and partitions' bounds.
create domain wait as interval;
create table t (id int primary key, m money, i interval, w wait, ms money[], ws wait[]);
create table spans (i interval primary key, m money) partition by range (i);
create table short partition of spans for values from (minvalue) to ('1 month');
create table long partition of spans for values from ('1 month') to (maxvalue);
create table fees (m money primary key) partition by list (m);
create table cheap partition of fees for values in (1000, -0.5);
create table dear partition of fees default;
create table bag (i interval);
alter table bag replica identity full;
insert into t values (1, 9000, '9 days', '1 year', '{1000,NULL,-1}', '{1 day,NULL,-1 mon}'), (2, 10000.01, '100 hours', null, '{}', '{}');
insert into spans values ('29 days', 1), ('719:59:59.999999', 2), ('720 hours', 3), ('1 year', 4);
insert into fees values (1000), (-0.5), (5);
insert into bag values ('1 day'), ('24 hours');
-- @sync
insert into t values (3, '-92233720368547758.08', '-1 mon +1 day -0.000001 s', '178000000 years', '{0}', '{0}');
update spans set i = '30 days' where m = 3::money;
drop table short, cheap;
delete from bag where i::text = '1 day';
-- @sync merge
-- @query select id, m, i, i__text, w from lake.public.t order by i
-- = 3 | -92233720368547758.08 | -2505600.000001 | -1 mons +1 day -00:00:00.000001 | 5536512000000000.000000
-- = 2 | 10000.01 | 360000.000000 | 100:00:00 | NULL
-- = 1 | 9000.00 | 777600.000000 | 9 days | 31104000.000000
