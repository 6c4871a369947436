# The hand-written SKIP LOCKED queue of sql/loop.sql, and other bare statements.
package Bench::Loop;

use v5.36;

sub _fill ($t, $first, $last)
{
    return $t->sql("INSERT INTO job (payload) SELECT payload(generate_series($first, $last))");
}

sub batch ($t)
{
    $t->load('loop')->stage('payload');
    return $t->time_sql('INSERT INTO job (payload) SELECT payload FROM source')
      ->expect('SELECT count(*) FROM job');
}

sub once ($t)
{
    $t->load('loop')->sql('CREATE TABLE source AS SELECT key FROM input');
    return $t->time_sql(<<~'SQL')->expect('SELECT count(*) FROM once');
        DO $$ DECLARE k text; BEGIN
            FOR k IN SELECT key FROM source LOOP
                INSERT INTO once (scope, key) VALUES ('api', k) ON CONFLICT DO NOTHING;
                ASSERT FOUND;
            END LOOP;
        END $$
        SQL
}

sub single ($t)
{
    my $payload = $t->load('loop')->payload_literal;
    return $t->time_clients("INSERT INTO job (payload) VALUES ($payload)")
      ->expect('SELECT count(*) FROM job');
}

# Commits need not wait, as a crash loses a write together with its job's removal.
sub drain ($t)
{
    my $keep = $t->option('keep') ? 'true' : 'false';
    $t->load('loop')->drain_rounds(sub (@range) { _fill($t, @range) },
        sub (@) { $t->time_sql("SET synchronous_commit = off; CALL drain(2000, $keep)") });
    return $t->expect('SELECT count(*) FROM archive', $t->option('keep') ? $t->jobs : 0);
}

# With the option "merged", a claim deletes the previous batch in the same statement.
sub pull ($t)
{
    my $batch = $t->option('batch');
    my $claim = "SELECT array_agg(id) AS ids, array_agg(payload) AS payloads FROM claim($batch)";
    my $done  = 'DELETE FROM job WHERE id = ANY (:ids)';
    my $spare = 8 * $batch;
    _fill($t->load('loop'), 1, $t->jobs + $spare);
    $t->time_clients(
        $t->option('merged') ? "WITH done AS ($done) $claim \\gset" : "$claim \\gset\n$done",
        $batch, '--define=ids={}');
    return $t->expect('SELECT count(*) FROM job', $spare + ($t->option('merged') ? 4 * $batch : 0));
}

1;
