# What has been kept long enough goes, and nothing else does.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $node = Dlq::Cluster->new('main', conf => 'autovacuum = off')->start;
$node->sql(<<~'SQL');
    CREATE TABLE fixed ();
    CREATE FUNCTION work(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        IF job.payload ? 'flaky' AND job.attempt = 1 THEN RAISE serialization_failure; END IF;
        IF job.payload ? 'bad' AND NOT EXISTS (TABLE public.fixed) THEN RAISE 'bad'; END IF;
    END $$;
    SELECT dlq_define_queue('long', handler => 'work', backoff => '1ms');
    SELECT dlq_define_queue('short', handler => 'work', backoff => '1ms', keep_completed => '1s',
                            keep_keys => '1s', keep_cases => '1s');
    SELECT dlq_enqueue(queue, '{"flaky": 1}', key => 'flaky', ordering_key => 'a', version => 1),
           dlq_enqueue(queue, '{"bad": 1}', key => 'open'),
           dlq_enqueue(queue, '{"bad": 2}', key => 'closed'),
           dlq_enqueue(queue, '{}', key => 'later', run_at => now() + '1 day')
    FROM unnest('{long, short}'::text[]) queue;
    SELECT dlq_once('scope', 'short', keep => '1s'), dlq_once('scope', 'long');
    SQL
$node->poll_until('SELECT count(*) FROM dlq.dead_letters', 4);
$node->sql(<<~'SQL');
    INSERT INTO fixed DEFAULT VALUES;
    SELECT dlq_correct(job_id, 'typo', patch => '{"x": 1}') FROM dlq.dead_letters WHERE key = 'closed';
    SELECT dlq_replay(job_id, 'fixed') FROM dlq.dead_letters WHERE key = 'closed';
    SQL

sub rows_of ($queue)
{
    my $counts = join ', ',
      map { "(SELECT count(*) FROM dlq.$_ t WHERE t.queue_id = q.queue_id)" }
      qw(completed key lane_version quarantine attempt correction replay);
    return "SELECT $counts FROM dlq.queue q WHERE name = '$queue'";
}

ok($node->poll_until(rows_of('short'), '0|2|0|1|1|0|0'),
    'only the open case, its attempt and the keys of open jobs outlast short keeps');
ok($node->poll_until('SELECT count(*) FROM dlq.key WHERE queue_id = 0', 1), 'dlq_once keys lapse');
is($node->sql(rows_of('long')), '1|4|1|2|4|1|1',          'the other queue keeps all');
is($node->sql('SELECT count(*) FROM dlq.replay_item'), 1, 'items go with their replay');
is($node->sql(q{SELECT count(*) FROM dlq.audit_log WHERE action = 'correct'}), 2,
    'the audit stays');

$node->sql(q{SELECT dlq_resolve(job_id, 'late') FROM dlq.dead_letters WHERE queue = 'short'});
ok(
    $node->poll_until(rows_of('short'), '0|1|0|0|0|0|0'),
    'an old case and its key go once it closes'
);

$node->sql(q{SELECT dlq_define_queue('long', keep_completed => '1s', keep_cases => '1s')});
ok($node->poll_until(rows_of('long'), '0|4|1|1|1|0|0'), 'a shorter keep applies to what is there');

# Many slices, among rows that stay, past a locked row, and with new rows arriving meanwhile.
$node->sql(<<~'SQL');
    SELECT dlq_define_queue('long', keep_completed => '1 day');
    CREATE FUNCTION feed(queue text, jobs int) RETURNS bigint LANGUAGE sql AS $$
        SELECT count(*) FROM dlq_enqueue_batch(queue,
            (SELECT jsonb_agg(jsonb_build_object('n', n)) FROM generate_series(1, jobs) n)) $$;
    SELECT dlq_define_queue('bulk', handler => 'work');
    SELECT feed('bulk', 30000), feed('long', 30000);
    SQL
my $completed = 'SELECT count(*) FROM dlq.completed';
$node->poll_until($completed, 60_000);
my $session = $node->session;
$session->sql(<<~'SQL');
    BEGIN;
    SELECT FROM dlq.completed WHERE queue_id = (SELECT queue_id FROM dlq.queue WHERE name = 'bulk')
    LIMIT 1 FOR UPDATE;
    SQL
$node->sql(q{SELECT dlq_define_queue('bulk', keep_completed => '1s')});
$node->sql(q{SELECT feed('bulk', 100)}) for 1 .. 20;
$node->poll_until(q{SELECT depth FROM dlq.queue_stats WHERE queue = 'bulk'}, 0);
ok($node->poll_until($completed, 30_001), 'a locked row holds up no other');
$session->sql('COMMIT');
ok($node->poll_until($completed, 30_000), 'and goes later');
$session->quit;

# Space is used again, so the table stops growing.
my @sizes;
for (1 .. 3)
{
    $node->sql(q{VACUUM (TRUNCATE off) dlq.completed; SELECT feed('bulk', 10000)});
    $node->poll_until("SELECT (SELECT count(*) FROM dlq.outbox), ($completed)", '2|30000');
    push @sizes, $node->sql(q{SELECT pg_relation_size('dlq.completed')});
}
is($sizes[2], $sizes[0], 'the table levels off');

$node->sql(<<~'SQL');
    SELECT dlq_define_queue('gone', handler => 'work');
    SELECT dlq_enqueue('gone', '{}', key => 'k');
    SQL
$node->poll_until($completed, 30_001);
my $gone = $node->sql(q{SELECT queue_id FROM dlq.queue WHERE name = 'gone'});
$node->sql(q{SELECT dlq_drop_queue('gone')});
ok(
    $node->poll_until(
        "SELECT ($completed), count(*) FROM dlq.key WHERE queue_id = $gone", '30000|0'
    ),
    'a dropped queue leaves nothing behind'
);

done_testing();
