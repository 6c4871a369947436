# Who may plan, approve, stop and review, with real logins.
use v5.36;

use Test::More;

use Dlq::Cluster;
use Dlq::Replay qw(open_shop plan_replay replay_of wait_for_cases wait_for_replay);

my $node = Dlq::Cluster->new('main')->start;
open_shop($node);
$node->sql(<<~'SQL');
    CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE cy LOGIN; CREATE ROLE eve LOGIN;
    CREATE ROLE chief LOGIN;
    GRANT bob TO ann;
    SELECT dlq_grant(who, '{read, replay, approve, correct}', 'orders')
    FROM unnest('{ann, bob, cy}'::text[]) who;
    SELECT dlq_grant('chief', '{read, replay, approve, emergency}', 'orders');
    CALL define_shop('other');
    SELECT dlq_grant('eve', '{read, replay, approve, emergency}', 'other');
    SELECT dlq_define_queue('orders', second_approver => true);
    SELECT dlq_enqueue('orders', jsonb_build_object('n', n, 'tax', 'A'), key => 'order ' || n)
    FROM generate_series(1, 4) n;
    SQL
wait_for_cases($node, 'orders', 4);
$node->sql(q{INSERT INTO tax_code VALUES ('A')});

sub as ($user, $sql) { return $node->try_sql($sql, user => $user)->{sqlstate} }

my $job = $node->sql('SELECT job(1)');
my $id  = plan_replay($node, "'$job'", user => 'ann');
is(replay_of($node, $id, 'state, planned_by'), 'planned|ann', 'even one job waits for approval');

is(as('eve', $_), '42501', "no power on this queue: $_")
  for "SELECT dlq_replay('$job')", "SELECT dlq_replay(job_ids => '{$job}')",
  q{SELECT dlq_replay(queue => 'orders')},        "SELECT dlq_approve($id, 1)",
  "SELECT dlq_approve($id, 1, emergency => 'x')", "SELECT dlq_stop_replay($id, 'x')",
  "SELECT dlq_review($id, 'x')";
is(
    $node->sql(
        'SELECT jobs, (SELECT count(*) FROM dlq.replays), (SELECT count(*) FROM dlq.replay_items)
        FROM dlq_replay()', user => 'eve'
    ),
    '0|0|0',
    'and nothing to see'
);

my $approve = "SELECT dlq_approve($id, 1, start_at => now())";
is(as('ann', $approve),                 '42501', 'the planner cannot approve');
is(as('ann', "SET ROLE bob; $approve"), '42501', 'even in another role');
is(as('ann', "SELECT dlq_approve($id, 1, emergency => 'hurry')"),
    '42501', 'an emergency is a power');
is(as('bob', $approve), '00000', 'another login can');
is(wait_for_replay($node, $id, 'state, approved_by, needs_review'), 'finished|bob|f',
    'and it runs');

$node->sql(q{SELECT dlq_correct(job(2), 'a note', patch => '{"note": 1}')}, user => 'bob');
$id      = plan_replay($node, 'job_ids => ARRAY[job(2), job(3)]', user => 'ann');
$approve = "SELECT dlq_approve($id, 2, start_at => now())";
is(as('bob', $approve), '42501', 'nor can one who corrected a job');
is(as('cy',  $approve), '00000', 'a third can');
is(wait_for_replay($node, $id), 'finished|2|0', 'and it runs');

$id = plan_replay($node, 'job(4)', user => 'chief');
is(as('chief', "SELECT dlq_approve($id, 1, start_at => now(), emergency => 'alone at night')"),
    '00000', 'an emergency needs no one else');
is(
    wait_for_replay($node, $id, 'state, emergency, needs_review'),
    'finished|alone at night|t',
    'but is flagged'
);
is(as('chief', "SELECT dlq_review($id, 'fine')"), '42501', 'until someone else');
is(as('ann',   "SELECT dlq_review($id, 'fine')"), '00000', 'has reviewed it');
is(replay_of($node, $id, 'needs_review, reviewed_by'), 'f|ann', 'which lifts the flag');
is(
    $node->sql("SELECT actor, action, reason FROM dlq.audit_log WHERE replay_id = $id ORDER BY at"),
    "chief|replay|fixed\nchief|approve|alone at night\nann|review|fine",
    'all of it is audited'
);

done_testing();
