\echo Use "CREATE EXTENSION dlq" to load this file. \quit
