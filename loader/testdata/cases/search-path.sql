-- Event triggers, indexes and views call functions whose bodies name no schemas, as is usual for an application.
create table audit (tag text);
create function audit_ddl() returns event_trigger language plpgsql as $$ begin insert into audit values (tg_tag); end $$;
create function trimmed(text) returns text language sql immutable as 'select btrim($1)';
create function normal(text) returns text language sql immutable as 'select $1';
create table t (id int primary key, name text, kind regclass);
create index on t (normal(name));
create or replace function normal(text) returns text language sql immutable as 'select trimmed($1)';
insert into t values (1, 'a', 't');
create event trigger audit_ddl on ddl_command_start execute function audit_ddl();
-- @set tables public.t,public.u
create table u (id int primary key);
-- @sync
insert into t values (2, 'b', 'u');
-- @set tables public.t
-- @sync merge
-- @query select kind from lake.public.t order by id
-- = public.t
-- = public.u
-- A trigger that fails for the application too is named as the cause.
alter table audit rename to gone;
-- @set tables public.t,public.u
-- @slot
-- @sync fails search_path audit
drop event trigger audit_ddl;
-- A view's function that fails concerns only that view.
create function total() returns bigint language plpgsql as 'begin return (select count(*) from gone); end';
create view v as select total();
-- @set tables public.t,public.v
-- @differs v
-- @sync
drop table gone;
-- @sync fails tables_set_aside gone
