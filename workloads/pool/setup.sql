-- The table of the pool suite, whose queries take a few milliseconds each. Deterministic.
-- The loader sets the psql variable `scale`, and vacuums or analyses afterwards.
create table item as
select i as id, i * 7 % 100 as kind, i * 13::bigint % 1009 as stock, (i % 9973 / 100.0)::numeric(10,2) as price,
  i % 641 / 8.0::float8 as weight, date '2024-01-01' + i % 731 as added, md5(i::text) as code,
  nullif(i % 6, 0)::smallint as rating, i % 3 = 0 as is_new
from generate_series(1, ceil(30000 * :scale)::int) i;
