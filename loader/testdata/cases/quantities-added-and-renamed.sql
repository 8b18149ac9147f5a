-- A companion comes, goes and is renamed with its column, in place, and gives way to a column that wants its name.
create table t (id int primary key);
create table twins (id int primary key, i interval, "I__text" text, j interval, k text);
insert into t values (1);
insert into twins values (1, '1 day', 'mine', '2 days', 'mine too');
-- @sync
insert into t values (2);
alter table t add due money default -1234.5, add took interval default '1 mon -00:00:00.5';
insert into t values (3, 1, '1 day');
alter table twins rename k to j__text;
-- @sync merge
-- @query select "I__text", j__text from lake.public.twins
-- = mine | mine too
-- @query select count(*) from lake.public.t where due = -1234.5 and took = 2591999.5
-- = 2
alter table t rename took to lasted;
update t set lasted = lasted * 2 where id = 1;
-- @sync merge
-- @query select lasted__text from lake.public.t where id = 1
-- = 2 mons -00:00:01
alter table t drop lasted;
insert into t values (4, 4);
-- @sync merge
