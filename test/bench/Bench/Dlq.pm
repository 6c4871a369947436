# dlq's side of the benchmarks, on one queue named q.
package Bench::Dlq;

use v5.36;

use Bench::Nginx;

my $RESUME  = q{SELECT dlq_resume('q')};
my $WAITING = 'SELECT count(*) FROM dlq.outbox';
my $RUNNER  = 'dlq runner%';

# A paused queue. Completed jobs are dropped, as most peers drop them, unless the option is "keep".
sub _define ($t, @arguments)
{
    push @arguments, q{keep_completed => '0'} if !$t->option('keep');
    $t->load('dlq')->sql(sprintf q{SELECT dlq_define_queue(%s); SELECT dlq_pause('q')},
        join ', ', q{'q'}, @arguments);
    return $t;
}

sub _fill ($t, $first = 1, $last = $t->jobs)
{
    return $t->sql("SELECT dlq_pause('q') \\gset\nSELECT fill($first, $last)");
}

sub _is_gone ($job) { return "NOT EXISTS (SELECT FROM dlq.outbox WHERE job_id = '$job')" }

sub _time_until_empty ($t, $last_job, $process = $RUNNER)
{
    return $t->time_background(
        $RESUME,
        near    => _is_gone($last_job),
        done    => 'NOT EXISTS (SELECT FROM dlq.outbox)',
        process => $process
    );
}

sub enqueue ($t)
{
    my $key = $t->option('keys') ? ', key' : q{};
    _define($t)->sql("CREATE TABLE source AS SELECT payload $key FROM input");
    return $t->time_sql("SELECT count(dlq_enqueue('q', payload $key)) FROM source")
      ->expect($WAITING);
}

sub batch ($t)
{
    my $keys = $t->option('keys') ? ', keys' : q{};
    _define($t)->sql(<<~'SQL');
        CREATE TABLE source (payloads jsonb, keys text[]);
        ALTER TABLE source ALTER payloads SET STORAGE EXTERNAL, ALTER keys SET STORAGE EXTERNAL;
        INSERT INTO source SELECT jsonb_agg(payload), array_agg(key) FROM input GROUP BY (n - 1) / 5000;
        SQL
    return $t->time_sql("SELECT count(*) FROM source, dlq_enqueue_batch('q', payloads $keys)")
      ->expect($WAITING);
}

sub once ($t)
{
    $t->load('dlq')->sql('CREATE TABLE source AS SELECT key FROM input');
    return $t->time_sql(
        <<~'SQL')->expect(q{SELECT count(*) FROM source WHERE NOT dlq_once('api', key)});
        DO $$ DECLARE k text; BEGIN
            FOR k IN SELECT key FROM source LOOP
                ASSERT dlq_once('api', k);
            END LOOP;
        END $$
        SQL
}

sub single ($t)
{
    my $payload = _define($t)->payload_literal;
    return $t->time_clients("SELECT dlq_enqueue('q', $payload)")->expect($WAITING);
}

sub drain ($t)
{
    return _define($t, q{handler => 'handle'})->drain_rounds(sub (@range) { _fill($t, @range) },
        sub ($last_job) { _time_until_empty($t, $last_job) });
}

sub latency ($t)
{
    _define($t, q{handler => 'note_delay'})->sql($RESUME);
    $t->send_singly(q{SELECT dlq_enqueue('q', %s)});
    $t->sql(q{CALL await('true', 'NOT EXISTS (SELECT FROM dlq.outbox)', '', NULL, NULL)});
    return $t->record_delays(split /\n/, $t->sql('SELECT ms FROM delay ORDER BY n'));
}

# Each client's last batch stays leased, as no later claim completes it.
sub pull ($t)
{
    my $batch = $t->option('batch');
    _fill(_define($t), 1, $t->jobs + 8 * $batch);
    $t->sql($RESUME);
    $t->time_clients(<<~"SQL", $batch, '--define=leases={}');
        SELECT array_agg(lease) AS leases, array_agg(payload) AS payloads
        FROM dlq_claim('q', $batch, complete => :leases) \\gset
        SQL
    return $t->expect($WAITING, 12 * $batch);
}

sub http ($t)
{
    my $nginx = Bench::Nginx->new;
    my $url   = $nginx->url($t->option('path') // ());
    _define($t, "url => '$url'", 'concurrency => ' . $t->option('in_flight'));
    _time_until_empty($t, _fill($t), 'dlq dispatcher%');
    return $t->record(in_flight => $nginx->expect_posts($t->jobs))
      ->expect('SELECT count(*) FROM dlq.dead_letters', 0);
}

sub _fail_all ($t, $jobs = $t->jobs)
{
    _define($t, q{handler => 'refuse'}, 'replay_rate => 1e9');
    return _time_until_empty($t, _fill($t, 1, $jobs));
}

sub quarantine ($t)
{
    return _fail_all($t)
      ->expect(q{SELECT count(*) FROM dlq.dead_letters WHERE error_class = 'reference'});
}

my $FIX     = q{SELECT dlq_define_queue('q', handler => 'handle')};
my $PLAN    = q{SELECT replay_id, jobs FROM dlq_replay(queue => 'q', reason => 'fixed') \gset};
my $APPROVE = 'SELECT dlq_approve(:replay_id, :jobs, start_at => now())';
my $ENDED   = q{(SELECT state IN ('finished', 'stopped') FROM dlq.replays)};
my $CLOSED  = q{SELECT count(*) FROM dlq.cases WHERE verdict = 'converged'};

# Planning and approval are timed too.
sub replay ($t)
{
    _fail_all($t)->sql($FIX);
    $t->time_background("$PLAN\n$APPROVE", near => $ENDED, done => 'true', process => $RUNNER);
    return $t->expect_handled->expect($CLOSED);
}

sub plan ($t)
{
    _fail_all($t)->sql($FIX);
    my $planner = $t->session;
    $planner->sql(q{SET application_name = 'planner'});
    $t->measure(
        sub {
            $planner->send_sql(
                "SELECT seconds() AS start \\gset\n$PLAN\nSELECT seconds() - :start");
            my (undef, $memory) = split /[|]/, $t->sql(<<~'SQL');
                CALL await('EXISTS (SELECT FROM dlq.replays)', 'true', 'planner', NULL, NULL)
                SQL
            $t->record(memory => $memory);
            return $planner->result->{out};
        }
    );
    return $t->expect(q{SELECT count(*) FROM dlq.replay_items WHERE decision = 'replay'});
}

# Live jobs drain while a replay of half as many, with no rate limit, competes for the runner.
sub live ($t)
{
    my ($dead, $all) = ($t->jobs / 2, 1.5 * $t->jobs);
    _fail_all($t, $dead)->sql($FIX);
    my $last_job = _fill($t, $dead + 1, $all);
    $t->sql("$PLAN\n$APPROVE");
    $t->time_background(
        $RESUME,
        near    => _is_gone($last_job),
        done    => "(SELECT count(*) FROM sink WHERE n > $dead) = " . $t->jobs,
        process => $RUNNER
    );
    $t->sql(q{CALL await(:'ended', 'true', '', NULL, NULL)}, ended => $ENDED);
    return $t->expect_handled($all)->expect($CLOSED, $dead);
}

1;
