# Pull workers on real connections: waiting, durability, leases that run out, and a pooler.
use v5.36;

use Test::More;

use Dlq::Cluster;
use Dlq::Pooler;

# Only a synchronous commit reaches the disk in time for kill -9.
my $node = Dlq::Cluster->new('main', conf => <<~'CONF')->start;
    wal_writer_delay = 10s
    wal_writer_flush_after = 1GB
    CONF

sub define ($queue, $options = q{})
{
    return $node->sql("SELECT dlq_define_queue('$queue', backoff => '10ms' $options)");
}

sub enqueue   ($queue) { return $node->sql("SELECT dlq_enqueue('$queue', '{\"amount\": 100}')") }
sub state_of  ($job)   { return "SELECT state FROM dlq.jobs WHERE job_id = '$job'" }
sub effect_of ($job)   { return $node->sql("SELECT state FROM dlq.effects WHERE job_id = '$job'") }

# A session that is asleep in dlq_claim.
sub waiting_for ($queue, $column = 'job_id')
{
    my $session = $node->session;
    $session->send_sql("SELECT $column FROM dlq_claim('$queue', lease => '1h', wait => '30s')");
    $node->poll_until('SELECT wait_event_type FROM pg_stat_activity WHERE pid = ' . $session->pid,
        'Extension');
    return $session;
}

# A claim looks once more at its deadline, so a lost wake-up shows only in when it ended.
sub woken ($queue, $action)
{
    my $session = waiting_for($queue, q{clock_timestamp() < now() + '30s'});
    $action->();
    return $session->result->{out} eq 't';
}

subtest 'wait' => sub {
    define('mail');
    is($node->sql(<<~'SQL'), '0|t', 'gives nothing once its time has passed');
        SELECT count(*), clock_timestamp() >= now() + '100ms' FROM dlq_claim('mail', wait => '100ms')
        SQL
    ok(woken('mail', sub { enqueue('mail') }), 'ends with an enqueue');
    ok(
        woken(
            'mail',
            sub { $node->sql(q{SELECT dlq_enqueue('mail', '1', run_at => now() + '300ms')}) }
        ),
        'or when a delayed job is due'
    );

    enqueue('mail');
    my $lease = $node->sql(q{SELECT lease FROM dlq_claim('mail')});
    ok(woken('mail', sub { $node->sql("SELECT dlq_unclaim('$lease')") }), 'or one is given back');

    enqueue('mail');
    my $other = $node->session;
    $other->sql(q{BEGIN; SELECT dlq_claim('mail', in_transaction => true)});
    ok(woken('mail', sub { $other->quit }), 'or a claim rolls back');

    $node->sql(q{SELECT dlq_pause('mail')});
    enqueue('mail');
    ok(woken('mail', sub { $node->sql(q{SELECT dlq_resume('mail')}) }), 'or the queue resumes');

    define('single', ', concurrency => 1');
    enqueue('single') for 1, 2;
    $lease = $node->sql(q{SELECT lease FROM dlq_claim('single')});
    ok(woken('single', sub { $node->sql("SELECT dlq_complete('$lease')") }), 'or there is room');

    $node->sql(<<~'SQL');
        CREATE FUNCTION render(jsonb) RETURNS integer LANGUAGE sql RETURN 1;
        SELECT dlq_define_queue('two', handler => 'render'), dlq_define_step('two', 'send');
        SQL
    ok(woken('two', sub { enqueue('two') }), 'or an earlier step ends');
    ok(
        woken('mail', sub { $node->sql(q{SELECT dlq_enqueue('mail', '1', ordering_key => 'k')}) }),
        "or an ordering key's turn comes"
    );

    my @sessions = map { waiting_for('mail') } 1, 2;
    my @jobs     = split /\n/, $node->sql(q{SELECT dlq_enqueue_batch('mail', '[1, 2]')});
    is_deeply([sort map { $_->result->{out} } @sessions], [sort @jobs], 'two workers get one each');

    my $session = waiting_for('mail');
    $node->sql('SELECT pg_cancel_backend(' . $session->pid . ')');
    is($session->result->{sqlstate}, '57014', 'it can be cancelled');

    define('gone');
    $session = waiting_for('gone');
    $node->sql(q{SET lock_timeout = '20s'; SELECT dlq_drop_queue('gone')});
    is_deeply([@{ $session->result }{qw(sqlstate out)}], ['00000', q{}], 'or lose its queue');
};

subtest 'a claim that finds only a stale job' => sub {
    define('stale', q{, expires_after => '1ms'});
    my $job = enqueue('stale');
    $node->poll_until(
        "SELECT enqueued_at < now() - interval '1ms' FROM dlq.jobs WHERE job_id = '$job'");
    is($node->sql(<<~'SQL'), '0|t', 'does not sleep on its case');
        SELECT count(*), clock_timestamp() < now() + '30s' FROM dlq_claim('stale', wait => '30s')
        SQL
    is($node->sql(state_of($job)), 'quarantined', 'which it commits');
};

subtest 'a claim survives a crash, even with synchronous_commit off' => sub {
    define('durable');
    my $job = enqueue('durable');
    my $lease =
      $node->sql(q{SET synchronous_commit = off; SELECT lease FROM dlq_claim('durable', 1, '1h')});
    $node->kill9->start;
    is($node->sql(q{SELECT count(*) FROM dlq_claim('durable')}), 0, 'nobody else gets the job');
    $node->sql("SELECT dlq_complete('$lease')");
    is($node->sql(state_of($job)), 'done', 'and its lease still holds');
};

subtest 'a claim that no standby has gives no job' => sub {
    enqueue('durable');
    my $worker = $node->configure(synchronous_standby_names => 'missing')->restart->session;
    $worker->send_sql(q{SELECT job_id FROM dlq_claim('durable')});
    $node->poll_until('SELECT wait_event FROM pg_stat_activity WHERE pid = ' . $worker->pid,
        'SyncRep');
    $node->sql('SELECT pg_cancel_backend(' . $worker->pid . ')');

    my $reply = $worker->result;
    is("$reply->{sqlstate} <$reply->{out}>", '08006 <>', 'even when its wait is cancelled');
    $node->configure(synchronous_standby_names => q{});
};

subtest 'a lease that runs out' => sub {
    define('pay');
    my $job   = enqueue('pay');
    my $lease = $node->sql(q{SELECT lease FROM dlq_claim('pay', lease => '1h')});
    $node->sql("SELECT dlq_extend('$lease', '50ms')");
    $node->poll_until(state_of($job), 'quarantined');
    is(effect_of($job), 'unknown', 'leaves the effect unknown');
    $node->sql("SELECT dlq_complete('$lease')");
    is(effect_of($job), 'done', 'until its late success');

    define('again', ', idempotent => true');
    $job   = enqueue('again');
    $lease = $node->sql(q{SELECT lease FROM dlq_claim('again', lease => '50ms')});
    is($node->sql(<<~'SQL'), '2|', 'lets another worker take an idempotent job');
        SELECT attempt, dlq_complete(lease, '"new"') FROM dlq_claim('again', wait => '30s')
        SQL
    my $offset = $node->log_size;
    is($node->try_sql("SELECT dlq_complete('$lease', '\"old\"')")->{sqlstate},
        'DQ410', 'and the first is then refused');
    like($node->log_text($offset), qr/possible duplicate effect: job $job/, 'and logged');
    is($node->sql("SELECT result FROM dlq.effects WHERE job_id = '$job'"),
        '"new"', 'the newer outcome stands');
};

subtest 'a worker that dies while it waits' => sub {
    define('orphan');
    my $worker = waiting_for('orphan');
    $worker->quit;
    my $job = enqueue('orphan');
    $node->poll_until('SELECT count(*) FROM pg_stat_activity WHERE pid = ' . $worker->pid, 0);
    is($node->sql(q{SELECT job_id, attempt FROM dlq_claim('orphan')}), "$job|1", 'takes no job');
};

subtest 'through PgBouncer in transaction mode' => sub {
    my $pooler = Dlq::Pooler->start($node);
    define('pooled');
    my $job    = enqueue('pooled');
    my $worker = $node->session(connstr => $pooler->connstr);
    my ($lease, @pids) =
      split /[|]/, $worker->sql(q{SELECT lease, pg_backend_pid() FROM dlq_claim('pooled')});
    push @pids, $worker->sql("SELECT pg_backend_pid() FROM $_")
      for "dlq_extend('$lease', '1h')", "dlq_complete('$lease')";
    my %distinct = map { $_ => 1 } @pids;
    is(scalar keys %distinct,      3,      'claim, extend and complete on three connections');
    is($node->sql(state_of($job)), 'done', 'finish the job');
};

# The table "sent" stands for the destination: it commits apart from the lease, and has no key.
subtest 'workers that vanish and fail repeat nothing' => sub {
    my $jobs = 1000;
    $node->sql(<<~"SQL");
        CREATE TABLE sent (effect_key text, n jsonb);
        CREATE INDEX ON sent (effect_key);
        CREATE FUNCTION find(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql AS
            \$\$ SELECT jsonb_build_object('n', n) FROM sent s WHERE s.effect_key = job.effect_key \$\$;
        SELECT dlq_define_queue('busy', backoff => '10ms', max_backoff => '10ms', max_attempts => 99);
        SELECT dlq_define_step('busy', 'main', probe => 'find', match => '{"n": "\$"}',
            probe_delay => '10ms');
        SELECT dlq_define_error('busy', error_class => 'crash', max_attempts => 99);
        SELECT count(dlq_enqueue('busy', to_jsonb(n))) FROM generate_series(1, $jobs) n;

        CREATE PROCEDURE work() LANGUAGE plpgsql AS \$\$
        DECLARE
            job dlq.job;
            luck float;
        BEGIN
            WHILE EXISTS (SELECT FROM dlq.jobs WHERE queue = 'busy'
                          AND state NOT IN ('done', 'quarantined')) LOOP
                FOREACH job IN ARRAY ARRAY(
                    SELECT c FROM dlq_claim('busy', 7, '1h', '20ms') c) LOOP
                    COMMIT;
                    luck := random();
                    INSERT INTO sent SELECT job.effect_key, job.payload WHERE luck > 0.3;
                    COMMIT;
                    CASE WHEN luck < 0.1 THEN PERFORM dlq_unclaim(job.lease);
                         WHEN luck < 0.2 THEN PERFORM dlq_fail(job.lease, 'quota', 'busy');
                         WHEN luck < 0.4 THEN PERFORM dlq_extend(job.lease, '1ms');
                         WHEN luck < 0.5 THEN PERFORM dlq_fail(job.lease, 'timeout', 'no reply');
                         ELSE PERFORM dlq_complete(job.lease);
                    END CASE;
                END LOOP;
                COMMIT;
            END LOOP;
        END \$\$;
        SQL
    $node->pgbench('CALL work()', '--client=4', '--transactions=1');
    is($node->sql(q{SELECT state, count(*) FROM dlq.jobs WHERE queue = 'busy' GROUP BY 1}),
        "done|$jobs", 'every job is done');
    is($node->sql('SELECT count(*), count(DISTINCT n) FROM sent'), "$jobs|$jobs", 'and sent once');
    is($node->sql(<<~'SQL'), 'crash quota timeout', 'through every kind of trouble');
        SELECT string_agg(DISTINCT error_class, ' ') FROM dlq.attempts WHERE queue = 'busy'
        SQL
};

done_testing();
