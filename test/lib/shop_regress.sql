-- The shop, set up in silence for a regression file that has begun with \set ECHO none.
\o /dev/null
\i test/lib/shop.sql
\o
\pset format unaligned
\pset tuples_only on
\set ECHO all
