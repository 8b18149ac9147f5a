-- A rename has a table copied only if a row has the object, also if both came after the last run.
create table kept (id int primary key);
create view other as select 1;
create domain target as regclass;
create type link as (note text, targets target[]);
create type stretch as range (subtype = regclass);
create table plain (id int primary key, v regclass) partition by list (id);
create table plain_rest partition of plain default;
create table nested (id int primary key, v link[]);
create table calls (id int primary key, v regprocedure[], r stretch);
insert into plain values (1, 'kept');
insert into nested values (1, array[row('x', '{kept}')::link]);
-- @sync
alter view other rename to "O(t,h""e\r)";
insert into plain values (2, 'pg_class'), (3, 0), (4, 4000000000), (5, null);
-- @sync merge
create view fresh as select 1;
insert into nested values (2, array[row('a, "(b)" \', array['"O(t,h""e\r)"', 'fresh', null]::target[])::link, null, row(null, null)::link]);
insert into nested values (3, '[0:0]={"(,{kept})"}');
insert into calls values (1, '{"left(text,int)",now(),NULL}', '[kept,fresh)'), (2, '{}', 'empty'), (3, null, '(,kept]');
-- @sync
-- @table calls merged
-- @table nested copied does not fit
insert into nested select 4, v from nested where id = 2;
-- @sync merge
drop view fresh;
-- @sync
-- @table plain unchanged
-- @table nested copied renamed or dropped
-- The name is back before the next run.
alter table kept rename to moved;
insert into plain values (6, 'moved');
insert into nested values (6, array[row('x', '{moved}')::link]);
alter table moved rename to kept;
-- @sync
-- @table plain copied after a row had got its name
-- @table nested copied after a row had got its name
-- No fingerprint ever sees the first of these views.
create view brief as select 1;
insert into plain values (7, 'brief');
drop view brief;
create view brief as select 2;
-- @sync
-- @table plain copied after a row had got its name
-- @table nested unchanged
