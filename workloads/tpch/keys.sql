alter table region   add primary key (r_regionkey);
alter table nation   add primary key (n_nationkey);
alter table part     add primary key (p_partkey);
alter table supplier add primary key (s_suppkey);
alter table partsupp add primary key (ps_partkey, ps_suppkey);
alter table customer add primary key (c_custkey);
alter table orders   add primary key (o_orderkey);
alter table lineitem add primary key (l_orderkey, l_linenumber);

-- Without it, the correlated subqueries of Q17 and Q20 scan lineitem once for each part.
create index on lineitem (l_partkey, l_suppkey);
