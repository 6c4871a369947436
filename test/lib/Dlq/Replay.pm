# Short ways to plan, approve and watch replays with real workers.
package Dlq::Replay;

use v5.36;

use Exporter qw(import);

use Dlq::Util qw(slurp);

our @EXPORT_OK = qw(open_shop wait_for_cases plan_replay approve_now replay_of wait_for_replay);

# Loads test/replay/shop.sql, and defines its steps on the queue "orders".
sub open_shop ($node)
{
    return $node->sql(slurp('test/replay/shop.sql') . q{CALL define_shop('orders');});
}

sub wait_for_cases ($node, $queue, $count)
{
    return $node->poll_until("SELECT count(*) FROM dlq.dead_letters WHERE queue = '$queue'",
        $count);
}

# Takes dlq_replay's arguments as SQL, and gives the replay's id.
sub plan_replay ($node, $arguments, @options)
{
    return $node->sql("SELECT replay_id FROM dlq_replay($arguments, reason => 'fixed')", @options);
}

sub replay_of ($node, $id, $columns)
{
    return $node->sql("SELECT $columns FROM dlq.replays WHERE replay_id = $id");
}

# Runs the statement that the plan offers, without the wait.
sub approve_now ($node, $id)
{
    $node->sql(replay_of($node, $id, 'next') =~ s/\);$/, start_at => now());/r);
    return $id;
}

# Waits for the replay's end, and gives these columns.
sub wait_for_replay ($node, $id, $columns = 'state, succeeded, failed')
{
    $node->poll_until("SELECT finished_at IS NOT NULL FROM dlq.replays WHERE replay_id = $id");
    return replay_of($node, $id, $columns);
}

1;
