-- DDL that is undone before the next run leaves the definition as it was, and the rows not.
create table retyped (id int primary key, n numeric(6, 2));
create table same_type (id int primary key, s text default 'd');
create table ghost (id int primary key, s text);
create table rekeyed (id int primary key, s text);
create table unpublished (id int primary key);
create table renamed (id int primary key, s text);
insert into retyped values (1, 1.55);
insert into same_type values (1, 'lower');
insert into ghost values (1, 'a');
insert into rekeyed values (1, 'a');
insert into renamed values (1, 'a');
-- @sync
alter table retyped alter n type int;
alter table retyped alter n type numeric(6, 2);
alter table same_type alter s type text using upper(s);
alter table ghost add g text default 'g';
insert into ghost values (2, 'b');
alter table ghost drop g;
alter table rekeyed drop constraint rekeyed_pkey, replica identity full;
insert into rekeyed values (1, 'b');
delete from rekeyed where s = 'a';
alter table rekeyed add primary key (id), replica identity default;
-- @slot
do $$
declare
  publication text := (select min(pubname) from pg_publication);
begin
  execute format('alter publication %I drop table unpublished', publication);
  insert into unpublished values (1);
  execute format('alter publication %I add table unpublished', publication);
end $$;
alter table renamed rename to away;
alter table away rename s to other;
insert into away values (2, 'b');
alter table away rename other to s;
alter table away rename to renamed;
-- @sync
-- @table retyped copied
-- @table same_type copied
-- @table ghost merged
-- @table rekeyed copied key was made anew
-- @table unpublished copied publication
-- @table renamed merged
-- @slot
do $$
declare
  publication text := (select min(pubname) from pg_publication);
begin
  execute format('alter publication %I set (publish = ''update'')', publication);
  insert into renamed values (3, 'c');
  execute format('alter publication %I set (publish = ''insert, update, delete, truncate'')', publication);
end $$;
-- @sync
-- @table renamed copied publication
