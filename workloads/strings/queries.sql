-- Cutting, searching and folding strings, on the scans suite's tables.

-- query lower_equal
select count(*) from events where lower(url) = 'https://shop.example/help/c4ca';

-- query substring_groups
select substring(url from 22 for 4), count(*) from events group by 1 order by 1;

-- query split_equal
select count(*) from events where split_part(url, '/', 4) = 'help';

-- query padded_upper
select count(*) from events where upper(country) in ('DE', 'FR') and right(kind, 1) = 'w';

-- query position
select count(*) from events where position('ab' in url) > 30;

-- query beyond_ascii
select count(*) from events where left(upper('é' || kind), 3) = 'ÉVI';
