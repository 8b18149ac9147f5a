-- A regclass and its kin print an object's present name, which a rename or a drop changes without an event.
create schema shop;
create table shop.carts (id int primary key);
create type tone as enum ('low');
create function twice(tone) returns int language sql as 'select 2';
create operator !! (rightarg = tone, function = twice);
create collation plain from "C";
create text search configuration words (copy = simple);
create text search dictionary stems (template = simple);
create domain target as regclass;
create type link as (note text, gone int, targets target[]);
alter type link drop attribute gone;
create table classes (id int primary key, v regclass);
create table nested (id int primary key, v link[]);
create table types (id int primary key, v regtype);
create table functions (id int primary key, a regproc, b regprocedure);
create table operators (id int primary key, a regoper, b regoperator);
create table schemas (id int primary key, v regnamespace);
create table texts (id int primary key, a regcollation, b regconfig, c regdictionary);
insert into classes values (1, 'shop.carts'), (2, 'pg_class'), (3, 0);
insert into nested values (1, array[row('a "b", c', '{shop.carts,NULL}')::link, null]);
insert into types values (1, 'tone[]');
insert into functions values (1, 'twice', 'twice(tone)');
insert into operators values (1, 'public.!!', '!!(none,tone)');
insert into schemas values (1, 'shop');
insert into texts values (1, 'plain', 'words', 'stems');
-- @sync
-- New, temporary and altered objects change no name.
create view later as select 1;
create temporary table scratch (id int);
alter table shop.carts add total int;
insert into classes values (4, 'later'), (5, 'shop.carts');
-- @sync merge
drop table scratch;
-- @sync merge
alter table shop.carts rename to "Baskets, ""new""";
-- @sync
-- @table classes copied renamed or dropped
-- @table nested copied
-- @table schemas unchanged
alter type tone rename to pitch;
-- @sync
-- @table functions copied
-- @table operators copied
alter schema shop rename to store;
alter collation plain rename to bare;
-- @sync
alter text search configuration words rename to terms;
drop view later;
-- @sync
alter text search dictionary stems rename to roots;
-- @sync
-- @sync merge
