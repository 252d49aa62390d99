select store,
       count(*) as sales,
       sum(quantity) as items,
       sum(quantity * price * (1 - discount)) as revenue,
       count(*) filter (where returned) as returns
from sales
where sold_on >= date '2024-04-01' and quantity between 2 and 12
group by store
order by store;
