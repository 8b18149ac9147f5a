-- An appended table gets inserts and truncates only, and needs no identity.
create table log (line text);
insert into log values ('a'), ('a');
-- @set append log
-- @sync
-- @table log copied mode=append
insert into log values ('a'), (null);
alter table log add n int default 1;
insert into log values ('b', 2);
-- @sync merge
-- @table log merged mode=append
update log set n = 0;
delete from log where line = 'a';
insert into log values ('c', 3);
-- @differs log
-- @sync merge
-- @slot
-- @query select line, n, count(*) from lake.public.log group by all order by all
-- = a | 1 | 3
-- = b | 2 | 1
-- = c | 3 | 1
-- = NULL | 1 | 1
truncate log;
insert into log values ('d', 4);
-- @equal log
-- @sync merge
-- @set append
-- @sync
-- @table log refreshed
-- @warning ALTER TABLE public.log REPLICA IDENTITY FULL
