# Replays under real workers: their start, pace and order, stops, and a crash half way.
use v5.36;

use Test::More;

use Dlq::Cluster;
use Dlq::Replay qw(approve_now open_shop plan_replay replay_of wait_for_cases wait_for_replay);

my $node = Dlq::Cluster->new('main')->start;
open_shop($node);

# A new queue with this many dead letters, whose cause has been fixed.
sub fixed_cohort ($queue, $count, $rate = 1_000_000)
{
    $node->sql(<<~"SQL");
        TRUNCATE done;
        CALL define_shop('$queue');
        SELECT dlq_define_queue('$queue', replay_rate => $rate);
        SELECT count(dlq_enqueue('$queue', jsonb_build_object('n', n, 'tax', '$queue')))
        FROM generate_series(1, $count) n;
        SQL
    wait_for_cases($node, $queue, $count);
    $node->sql("INSERT INTO tax_code VALUES ('$queue')");
    return "queue => '$queue'";
}

sub once_each ($count, $name)
{
    return is($node->sql('SELECT * FROM effects'),
        join("\n", map { "$_|$count|$count" } qw(charge invoice reserve)), $name);
}

sub poll_replay ($id, $condition)
{
    return $node->poll_until("SELECT $condition FROM dlq.replays WHERE replay_id = $id");
}

subtest 'a scheduled start, and a rate' => sub {
    my $id = plan_replay($node, fixed_cohort('slow', 30, 40) . ', rate => 1000');
    $node->sql(q{SELECT dlq_enqueue('slow', '{"n": 31, "tax": "late"}')});
    wait_for_cases($node, 'slow', 31);
    $node->sql(q{INSERT INTO tax_code VALUES ('late'); DELETE FROM done WHERE n = 31});

    $node->sql("SELECT dlq_approve($id, 30)");
    $node->restart;
    is(replay_of($node, $id, 'state, remaining'), 'scheduled|30', 'it waits by default');
    $node->sql("SELECT dlq_approve($id, 30, start_at => now() + '300 ms')");
    is(wait_for_replay($node, $id), 'finished|30|0', 'its start can be brought forward');
    is(
        replay_of(
            $node, $id, q{started_at >= start_at, rate, finished_at - started_at >= '650 ms'}
        ),
        't|40|t',
        q{it keeps to its time and to the queue's rate}
    );
    once_each(30, 'a dead letter that came after the plan is not in it');
};

subtest 'a pause, then a crash' => sub {
    my $id = plan_replay($node, fixed_cohort('crash', 3000));
    $node->sql(q{SELECT dlq_pause('crash')});
    approve_now($node, $id);
    poll_replay($id, q{waiting_for = 'paused queue'});
    is(replay_of($node, $id, 'succeeded, remaining'), '0|3000', 'it waits while paused');

    my $holder = $node->session;
    $holder->sql(<<~"SQL");
        BEGIN;
        SELECT dlq_hold(job_id, 'mine') FROM dlq.replay_items WHERE replay_id = $id AND position = 1500;
        SQL
    $node->sql(q{SELECT dlq_resume('crash')});
    poll_replay($id, q{waiting_for = 'locked case'});
    $node->kill9->start;
    poll_replay($id, 'succeeded >= 1500');
    $node->kill9->start;
    is(wait_for_replay($node, $id), 'finished|3000|0', 'it goes on after each crash');
    once_each(3000, 'and repeats nothing');
};

subtest 'a stop' => sub {
    my $cohort = fixed_cohort('stop', 200);
    my $id     = approve_now($node, plan_replay($node, "$cohort, rate => 10"));
    poll_replay($id, 'succeeded > 3');
    $node->sql("SELECT dlq_stop_replay($id, 'wrong moment')");
    my $sent = wait_for_replay($node, $id, 'succeeded');
    is(
        $node->sql(q{SELECT state, count(*) FROM dlq.dead_letters WHERE queue = 'stop' GROUP BY 1}),
        'open|' . (200 - $sent),
        'the rest stay in quarantine'
    );
    ok($node->wait_for_log(qr/replay $id of queue \W+stop\W+ stopped: wrong moment/), 'an alert');
    wait_for_replay($node, approve_now($node, plan_replay($node, $cohort)));
    once_each(200, 'a new replay finishes them');
};

subtest 'live jobs come first' => sub {
    my $id = plan_replay($node, fixed_cohort('yield', 2000));
    $node->sql(<<~'SQL');
        CREATE FUNCTION dawdle(jsonb) RETURNS void LANGUAGE sql AS 'SELECT pg_sleep(0.01)';
        SELECT dlq_define_queue('live', handler => 'dawdle');
        SELECT count(dlq_enqueue('live', '{}')) FROM generate_series(1, 20000);
        SQL
    approve_now($node, $id);
    poll_replay($id, q{waiting_for = 'live jobs' AND succeeded > 40});
    cmp_ok(replay_of($node, $id, 'wave'), '<=', 16, 'waves stay small while they lag');
    $node->sql(q{SELECT dlq_pause('live')});
    is(wait_for_replay($node, $id), 'finished|2000|0', 'and it finishes once they do not');
};

subtest 'ordering keys' => sub {
    $node->sql(<<~'SQL');
        TRUNCATE done;
        CALL define_shop('lanes');
        SELECT dlq_define_queue('lanes', replay_rate => 1000000);
        SELECT count(dlq_enqueue('lanes', jsonb_build_object('n', n, 'tax', 'lanes'),
            ordering_key => (n % 20)::text)) FROM generate_series(1, 200) n;
        SQL
    wait_for_cases($node, 'lanes', 20);
    $node->sql(q{INSERT INTO tax_code VALUES ('lanes')});
    is(wait_for_replay($node, approve_now($node, plan_replay($node, q{queue => 'lanes'}))),
        'finished|20|0', 'the head of each key is replayed');
    $node->poll_until('SELECT count(*) FROM done', 600);
    once_each(200, 'and the jobs behind it follow');
    is($node->sql(<<~'SQL'), 0, 'in order');
        SELECT count(*) FROM (SELECT n < lag(n) OVER (PARTITION BY n % 20 ORDER BY seq) AS early
            FROM done) d WHERE early
        SQL
};

subtest 'large jobs' => sub {
    $node->sql(<<~'SQL');
        TRUNCATE done;
        CALL define_shop('large');
        SELECT dlq_define_queue('large', replay_rate => 1000000);
        SELECT count(dlq_enqueue('large', jsonb_build_object('n', n, 'tax', 'large', 'pad', pad)))
        FROM generate_series(1, 100) n,
            (SELECT string_agg(md5(i::text), '') AS pad FROM generate_series(1, 8000) i) p;
        SQL
    wait_for_cases($node, 'large', 100);
    $node->sql(q{INSERT INTO tax_code VALUES ('large')});
    my $id = approve_now($node, plan_replay($node, q{queue => 'large', canary => 100}));
    is(wait_for_replay($node, $id), 'finished|100|0', 'a wave may take several rounds to send');
    once_each(100, 'each once');
};

subtest 'many single replays' => sub {
    fixed_cohort('single', 300);
    $node->sql(
        q{SELECT count(*) FROM dlq.dead_letters d, dlq_replay(d.job_id, 'one by one')
        WHERE queue = 'single'}
    );
    $node->poll_until(
        q{SELECT count(*) FROM dlq.replays WHERE queue = 'single' AND state = 'finished'}, 300);
    once_each(300, 'all finish');
};

subtest 'four operators plan, approve, stop and correct at once' => sub {
    my $cohort = fixed_cohort('crowd', 1500, 500);
    $node->sql(<<~'SQL');
        CREATE PROCEDURE meddle(choice integer) LANGUAGE plpgsql AS $$
        DECLARE
            job uuid := job_id FROM dlq.dead_letters WHERE queue = 'crowd' ORDER BY job_id LIMIT 1;
        BEGIN
            CASE choice
            WHEN 1 THEN
                PERFORM dlq_replay(job, 'alone') WHERE job IS NOT NULL;
            WHEN 2 THEN
                PERFORM dlq_approve(replay_id, jobs, start_at => now())
                FROM dlq_replay(queue => 'crowd', max_jobs => 60, reason => 'some') WHERE jobs > 0;
            WHEN 3 THEN
                PERFORM dlq_stop_replay(min(replay_id), 'wait') FROM dlq.replays
                WHERE state = 'running' HAVING count(*) > 0;
            ELSE
                PERFORM dlq_correct(job, 'a note', patch => jsonb_build_object('note', random()))
                WHERE job IS NOT NULL;
            END CASE;
        EXCEPTION WHEN object_not_in_prerequisite_state OR object_in_use THEN
            NULL;
        END $$;
        SQL
    $node->pgbench("\\set choice random(1, 4)\nCALL meddle(:choice)",
        '--client=4', '--transactions=60');
    $node->poll_until(
        q{SELECT bool_and(finished_at IS NOT NULL) FROM dlq.replays
        WHERE queue = 'crowd' AND state <> 'planned'}
    );
    my $rest = plan_replay($node, $cohort);
    wait_for_replay($node, approve_now($node, $rest)) if $rest;
    once_each(1500, 'each effect happens once');
    is(
        $node->sql(q{SELECT sum(succeeded), min(remaining) FROM dlq.replays WHERE queue = 'crowd'}),
        '1500|0', 'and each job is counted by one replay'
    );
};

subtest 'a plan lapses' => sub {
    my $id = plan_replay($node, fixed_cohort('lapse', 2));
    $node->sql("UPDATE dlq.replay SET created_at = now() - interval '1 day' WHERE replay_id = $id");
    $node->restart;
    is(wait_for_replay($node, $id, 'state, stop_reason'), 'stopped|the plan lapsed', 'after a day');
};

done_testing();
