-- A key with another index needs no copy, unless two rows have shared a key in between.
create table reindexed (code text not null, n int);
create unique index reindexed_code on reindexed (code);
alter table reindexed replica identity using index reindexed_code;
create table swapped (id int primary key, n int);
create table whole (id int primary key, n int);
alter table whole replica identity full;
create table parted (code varchar(3), region int, primary key (code, region)) partition by list (region);
create table parted_1 partition of parted for values in (1);
create table shared (id int primary key, n int);
create table elsewhere (id int primary key, n int not null);
insert into reindexed values ('a', 1), ('b', 2);
insert into swapped values (1, 1), (2, 2);
insert into whole values (1, 1), (2, 2);
insert into parted values ('a', 1);
insert into shared values (1, 1);
insert into elsewhere values (1, 1);
-- @sync
reindex index concurrently reindexed_code;
update reindexed set code = 'c' where code = 'a';
update swapped set n = 0 where id = 1;
alter table swapped drop constraint swapped_pkey;
insert into swapped values (3, 3);
alter table swapped add primary key (id);
delete from swapped where id = 2;
insert into whole values (3, 3);
create unique index concurrently whole_next on whole (id);
alter table whole drop constraint whole_pkey, add constraint whole_pkey primary key using index whole_next;
update whole set n = n + 1;
update whole set id = id + 10;
alter table parted alter code type varchar(30);
update parted set code = 'much longer';
alter table shared drop constraint shared_pkey, replica identity full;
insert into shared values (1, 2);
delete from shared where n = 1;
alter table shared add primary key (id);
alter table elsewhere drop constraint elsewhere_pkey, add primary key (n);
insert into elsewhere values (1, 2);
delete from elsewhere where n = 1;
alter table elsewhere drop constraint elsewhere_pkey, add primary key (id);
-- @sync
-- @table reindexed merged
-- @table swapped merged
-- @table whole merged
-- @table parted merged
-- @table shared copied key was made anew
-- @table elsewhere copied identity was another
-- The second row reaches the lake in a batch of its own.
-- @set batch-bytes 1
-- @set commit-often true
alter table shared drop constraint shared_pkey;
insert into shared values (1, 3);
delete from shared where n = 2;
alter table shared add primary key (id);
-- @sync
-- @table shared copied key was made anew
