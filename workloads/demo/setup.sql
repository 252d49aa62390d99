create table sales (
  id       bigint not null,
  sold_on  date not null,
  store    int not null,
  quantity int not null,
  price    numeric(10,2) not null,
  discount numeric(3,2) not null,
  returned boolean not null
);

insert into sales
select i, date '2024-01-01' + i % 731, i % 5 + 1, i % 13 + 1, i % 9973 / 100.0, i % 11 / 100.0, i % 37 = 0
from generate_series(1, 2000000) i;

vacuum freeze analyze sales;
