-- Tables for single-table filters and reports. Deterministic: values come from hashint4.
-- The loader sets the psql variable `scale`, and vacuums or analyses afterwards.
create function h(i int, salt int, n int) returns int language sql immutable
  return ((hashint4(i + salt * 7368787)::bigint & 2147483647) % n)::int;

create table demo as select h(i, 1, 100000) as a, i as b from generate_series(1, (5000000 * :scale)::int) i;

create table events (id bigint not null, at timestamptz not null, user_id int not null, kind text not null,
  country char(2), url text, status smallint, latency float8, amount numeric(12,2), is_bot boolean not null,
  props jsonb);
insert into events
select i, timestamptz '2025-01-01 00:00+00' + i * interval '15 s', h(i, 2, 50000),
  (array['view','click','search','cart','purchase','refund','login','logout'])[1 + h(i, 3, 8)],
  (array['US','DE','FR','JP','BR','IN','GB','KR','CN',null])[1 + h(i, 4, 10)],
  'https://shop.example/' || (array['item','search','help','account','checkout'])[1 + h(i, 5, 5)]
    || '/' || left(md5(i::text), 4 + h(i, 6, 24)),
  (array[200,200,200,200,201,204,301,304,400,404,500])[1 + h(i, 7, 11)],
  case when h(i, 8, 20) > 0 then h(i, 9, 200000) / 64.0 end,
  case when h(i, 10, 4) > 0 then h(i, 11, 500000) / 100.0 end,
  h(i, 12, 25) = 0,
  jsonb_build_object('plan', (array['free','pro','team'])[1 + h(i, 13, 3)], 'items', h(i, 14, 9))
from generate_series(1, (2000000 * :scale)::int) i;

-- 100 columns: int, bigint, float8, text and numeric in turn; some NULLs.
select format('create table wide as select %s from generate_series(1, %s) i', string_agg(
  format(case c % 5
    when 1 then 'h(i, %1$s, 1000) as c%1$s'
    when 2 then 'nullif(h(i, %1$s, 50), 0)::bigint as c%1$s'
    when 3 then 'h(i, %1$s, 10000) / 8.0::float8 as c%1$s'
    when 4 then '''v'' || h(i, %1$s, 500) as c%1$s'
    else '(h(i, %1$s, 100000) / 100.0)::numeric(10,2) as c%1$s' end, c), ', ' order by c),
  (300000 * :scale)::int)
from generate_series(1, 100) c \gexec
