# A long run at a steady rate, to see whether dlq's tables level off once retention is running.
package Bench::Steady;

use v5.36;

use List::Util qw(max);

my $RATE = 2000;

my $SIZE = <<~'SQL';
    SELECT sum(pg_total_relation_size(oid)) / 2 ^ 20 FROM pg_class
    WHERE relnamespace = 'dlq'::regnamespace AND relkind = 'r'
    SQL

# Jobs have keys and two steps, and one in a hundred fails. The option "jobs" sets the duration.
sub run ($t)
{
    $t->load('dlq')->sql(<<~'SQL');
        CREATE FUNCTION pass(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            IF (payload ->> 'n')::bigint % 100 = 0 THEN PERFORM refuse(payload); END IF;
        END $$;
        CREATE SEQUENCE n;
        SELECT dlq_define_queue('q', handler => 'handle', keep_completed => '30s',
            keep_keys => '30s', keep_cases => '30s');
        SELECT dlq_define_step('q', 'second', handler => 'pass');
        SQL
    my @sizes;
    for (1 .. 10)
    {
        $t->pgbench(<<~'SQL', '--rate=' . $RATE / 20, '--transactions=' . $t->jobs / 10 / 20);
            SELECT count(dlq_enqueue('q', payload(n), key => n::text))
            FROM (SELECT nextval('n') AS n FROM generate_series(1, 20)) fresh
            SQL
        $t->sql(q{SELECT count(dlq_resolve(job_id, 'seen')) FROM dlq.dead_letters});
        push @sizes, $t->sql($SIZE);
    }
    $t->sql(q{CALL await('NOT EXISTS (SELECT FROM dlq.outbox)', 'true', '', NULL, NULL)});
    printf {*STDERR} "MB after each tenth: %s\n", join q{ }, map { sprintf '%.0f', $_ } @sizes;
    return $t->expect_handled->record(
        memory    => $t->sql(q{SELECT private_mb('dlq %')}),
        half_size => $sizes[4],
        end_size  => max(@sizes[5 .. 9])
    );
}

1;
