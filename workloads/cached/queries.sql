-- On the scans suite's tables. Each run puts another small number in the place of :n.

-- query filter
select count(*) from demo where a = :n;

-- query report
select kind, count(*), sum(amount * (1 + :n / 100.0)), avg(latency)
from events where user_id > :n and not is_bot group by kind order by kind;

-- query pattern
select count(*) from events where url like '%checkout/:n%' and status in (200, 400 + :n);
