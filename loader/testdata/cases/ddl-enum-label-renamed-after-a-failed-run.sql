-- A run that fails must not have committed rows with a label that its state does not know.
create type mood as enum ('sad');
create table t (id int primary key, m mood, n numeric(5, 2));
-- @sync
-- @set batch-bytes 1
-- @set commit-often true
-- @set unfit stop
alter type mood add value 'typo';
insert into t values (1, 'typo', 1);
insert into t values (2, 'sad', 'NaN');
-- @sync fails value_unfit
alter type mood rename value 'typo' to 'right';
-- @set unfit null
-- @differs t n
-- @sync
