# dlq's side of the benchmarks, on one queue named q unless the option "queues" asks for more.
package Bench::Dlq;

use v5.36;

use Bench::Nginx;

my $RESUME  = q{SELECT count(dlq_resume(queue)) FROM dlq.queues};
my $PAUSE   = q{SELECT count(dlq_pause(queue)) FROM dlq.queues};
my $WAITING = 'SELECT count(*) FROM dlq.outbox';
my $RUNNER  = 'dlq runner%';

# A paused queue. Completed jobs are dropped, as most peers drop them, unless the option is "keep".
sub _define ($t, @arguments)
{
    push @arguments, q{keep_completed => '0'} if !$t->option('keep');
    my ($queues, $list) = ($t->option('queues') // 1, join q{}, map { ", $_" } @arguments);
    $t->load('dlq')->sql(<<~"SQL");
        SELECT dlq_define_queue(queue_of(n, $queues) $list) FROM generate_series(1, $queues) n;
        $PAUSE
        SQL
    $t->sql("SELECT dlq_define_step('q', 'step$_', handler => 'handle')")
      for 2 .. $t->option('steps') // 1;
    return _add_backlog($t);
}

# Jobs that are not to run: the option "backlog" is their number, and "held" says why they wait.
sub _add_backlog ($t)
{
    my $jobs      = $t->option('backlog') or return $t;
    my %arguments = (
        delayed => q{run_at => now() + '1 day'},
        blocked => q{ordering_key => 'k', run_at => CASE n WHEN 1 THEN now() + '1 day' END},
    );
    $t->sql(<<~"SQL");
        SELECT count(dlq_enqueue('q', payload(n), $arguments{ $t->option('held') }))
        FROM generate_series(1, $jobs) n;
        CHECKPOINT;
        SQL
    return $t;
}

sub _fill ($t, $first = 1, $last = $t->jobs)
{
    my ($queues, $keys) = ($t->option('queues') // 1, $t->option('ordering_keys') // 'NULL');
    return $t->sql("$PAUSE \\gset\nSELECT fill($first, $last, $queues, $keys)");
}

sub _is_gone ($job) { return "NOT EXISTS (SELECT FROM dlq.outbox WHERE job_id = '$job')" }

sub _time_until_empty ($t, $last_job, $process = $RUNNER)
{
    return $t->time_background(
        $RESUME,
        near    => _is_gone($last_job),
        done    => $t->option('backlog') ? 'true' : 'NOT EXISTS (SELECT FROM dlq.outbox)',
        process => $process
    );
}

sub enqueue ($t)
{
    my $key    = $t->option('keys') ? ', key' : q{};
    my $queues = $t->option('queues') // 1;
    _define($t)->stage("queue_of(n, $queues) AS queue, payload $key");
    return $t->time_sql("SELECT count(dlq_enqueue(queue, payload $key)) FROM source")
      ->expect($WAITING, $t->jobs + ($t->option('backlog') // 0));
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
    $t->sql(q{SELECT dlq_define_step('q', 'main', probe => 'record_of', match => '{"n": "$.n"}')})
      if $t->option('probed');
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

# A fifth as many completed jobs and cases as live ones, and then each statement of calls.sql.
sub calls ($t)
{
    my $fifth = $t->option('backlog') / 5;
    _define($t)->sql(<<~"SQL");
        SELECT dlq_define_queue('done', handler => 'handle'), dlq_define_queue('failed', handler => 'refuse');
        SELECT count(dlq_enqueue(queue, payload(n)))
        FROM unnest('{done,failed}'::text[]) queue, generate_series(1, $fifth) n;
        SQL
    $t->load('calls')->sql(<<~"SQL");
        CALL await('EXISTS (SELECT FROM dlq.completed)',
            '(SELECT count(*) FROM dlq.quarantine) = $fifth + 200 AND NOT EXISTS (SELECT FROM dlq.jobs WHERE queue = ''done'' AND state = ''ready'')',
            '', NULL, NULL);
        VACUUM ANALYZE;
        SQL
    my $times = $t->sql(<<~'SQL');
        SELECT format('SELECT name, time_call(call) FROM call WHERE n = %s', n) FROM call ORDER BY n \gexec
        SQL
    return $t->record(map { split /[|]/ } split /\n/, $times);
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
