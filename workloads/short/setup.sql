-- Small tables for queries of a few milliseconds, at any scale. Run after the scans suite's setup.
create table recent as select * from events where id <= 40000;
create table narrow as select * from wide limit 8000;
