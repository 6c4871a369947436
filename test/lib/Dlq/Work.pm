# A cluster with a queue "work" for tests of the workers. Its handler, as role app, runs the
# payload's "sql" if there is one, and writes the payload's "n" to table done.
package Dlq::Work;

use v5.36;

use parent 'Dlq::Cluster';

use Test::More;

sub set_up ($self, %option)
{
    $self->sql(<<~'SQL', %option);
        SET client_min_messages = warning;
        CREATE EXTENSION IF NOT EXISTS dlq;
        SELECT 'CREATE ROLE app LOGIN' WHERE to_regrole('app') IS NULL \gexec
        GRANT ALL ON SCHEMA public TO app;
        SET ROLE app;
        CREATE TABLE IF NOT EXISTS done (n integer, xact xid8 DEFAULT pg_current_xact_id());
        CREATE OR REPLACE FUNCTION work(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO done VALUES ((payload -> 'n')::integer);
            IF payload ? 'sql' THEN
                EXECUTE payload ->> 'sql';
            END IF;
        END $$;
        RESET ROLE;
        SELECT dlq_define_queue('work', owner => 'app', handler => 'work', backoff => '1ms');
        SQL
    return $self;
}

# Enqueues jobs 1 to $count in one transaction. $sql is an expression in n for the job's statement.
sub enqueue ($self, $count, $sql = 'NULL', %option)
{
    $self->sql(<<~"SQL", %option);
        SELECT count(dlq_enqueue('work', jsonb_strip_nulls(jsonb_build_object('n', n, 'sql', $sql))))
        FROM generate_series(1, $count) n
        SQL
    return $self;
}

sub drain ($self, %option)
{
    $self->poll_until('SELECT NOT EXISTS (SELECT FROM dlq.outbox)', 't', %option);
    return $self;
}

# Waits for the queue to empty, checks that $count jobs wrote once each, and empties table done.
sub wrote_once ($self, $count, $name, %option)
{
    my $counts = $self->drain(%option)->sql(<<~'SQL', %option);
        WITH gone AS (DELETE FROM done RETURNING n) SELECT count(*), count(DISTINCT n) FROM gone
        SQL
    return is($counts, "$count|$count", $name);
}

# Each failed attempt since the last call, as "n class code".
sub failures ($self)
{
    return $self->sql(<<~'SQL');
        SELECT string_agg(concat_ws(' ', coalesce(c.payload, q.payload) -> 'n', a.error_class, a.error_code),
                          ', ' ORDER BY job_id, a.attempt)
        FROM dlq.attempts a LEFT JOIN dlq.completed c USING (job_id) LEFT JOIN dlq.quarantine q USING (job_id);
        DELETE FROM dlq.attempt;
        SQL
}

# Process ids of the 'launcher', 'dispatcher' or 'runner' workers.
sub pids ($self, $type)
{
    return split /\n/,
      $self->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'dlq $type'");
}

1;
