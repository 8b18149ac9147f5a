-- Changes that wait for an altered table are read through a copy of the slot, which must see the target LSN too.
create table t (id int primary key, s text);
-- @sync
insert into t select g, repeat('a', 100) from generate_series(1, 200) g;
alter table t rename s to renamed;
update t set renamed = 'b' where id > 100;
-- @set windows 4
-- @set commit-often true
-- @sync merge
