# PgQ, with the consumer of sql/pgq.sql.
package Bench::Pgq;

use v5.36;

sub _expect_events ($t)
{
    return $t->expect('SELECT count(*) FROM ' . $t->sql(q{SELECT pgq.current_event_table('q')}));
}

sub enqueue ($t)
{
    $t->load('pgq')->stage('payload::text');
    $t->time_sql(q{SELECT count(pgq.insert_event('q', 'job', payload)) FROM source});
    return _expect_events($t);
}

sub single ($t)
{
    my $payload = $t->load('pgq')->payload_literal;
    return _expect_events($t->time_clients("SELECT pgq.insert_event('q', 'job', $payload)"));
}

sub drain ($t)
{
    return $t->load('pgq')->drain_rounds(
        sub ($first, $last) { $t->sql("CALL fill($first, $last, 5000)") },
        sub (@) { $t->time_sql("SET synchronous_commit = off; CALL drain()") }
    );
}

1;
