# HTTP calls beside the application's open transactions, changing definitions and other steps.
use v5.36;

use Test::More;

use Dlq::HttpRig;

my $rig = Dlq::HttpRig->new;
my ($node, $pay) = ($rig->node, $rig->pay);

# A job whose charge is made, and whose reply waits for release().
sub in_flight ($queue, @job)
{
    $pay->rules({ fault => 'timeout', times => 1 });
    my $job = $rig->enqueue($queue, { amount => 100 }, @job);
    $rig->wait_for_held(1);
    return $job;
}

subtest 'during a call' => sub {
    my $job = in_flight($rig->queue(timeout => '1h'));
    is($node->sql("SELECT state FROM dlq.effects WHERE job_id = '$job'"),
        'started', 'the intent is committed');
    ok($node->poll_until(<<~'SQL'), 'and the dispatcher holds no transaction or snapshot');
        SELECT backend_xid IS NULL AND backend_xmin IS NULL FROM pg_stat_activity
        WHERE backend_type LIKE 'dlq dispatcher%'
        SQL
    is($node->sql("SELECT dlq_cancel('$job')"), 'f', 'the job cannot be cancelled');
    $pay->release;
    is($rig->settled($job)->{state}, 'done', 'and ends as done');
};

subtest 'an open transaction holds up no other call' => sub {
    my $other = $rig->queue;
    my $queue = $rig->queue(timeout => '1h', policy => { keep_keys => '1ms' });
    my $app   = $node->session;
    my $round = 0;
    for my $statement (
        "dlq_enqueue('$queue', '{\"amount\": 100}', key => ':key')",
        "dlq_enqueue('$queue', '1', ordering_key => 'k')",
        q{dlq_cancel(':job')},
        q{dlq_cancel(':next')},
        "dlq_pause('$queue')",
        "dlq_define_step('$queue', 'pay', timeout => '2h')",
      )
    {
        my %value = (key => ++$round);
        $value{job}  = in_flight($queue, ordering_key => 'k', %value);
        $value{next} = $rig->enqueue($queue, {}, ordering_key => 'k');
        $app->sql('BEGIN; SELECT ' . $statement =~ s/:(\w+)/$value{$1}/r);
        $pay->release;
        is($rig->run($other)->{state}, 'done', $statement);
        $app->sql('ROLLBACK');
        is($rig->settled($_)->{state}, 'done', 'nor its own, once it ends')
          for @value{qw(job next)};
    }
    unlike($node->log_text, qr/lock timeout/, 'the dispatcher never waited');
};

subtest 'a step that changes during its call' => sub {
    my $queue  = $rig->queue(timeout => '1h');
    my $job    = in_flight($queue);
    my $before = $pay->stats->{requests};
    $rig->call('dlq_define_step', queue => $queue, step => 'pay', reset => '{url}');
    is($node->sql("SELECT count(*) FROM dlq_claim('$queue')"), 0, 'is not handed out');
    $pay->release;
    is($rig->settled($job)->{state}, 'done',  'is done');
    is($pay->stats->{requests},      $before, 'and not sent again');
};

subtest 'a probe need not be of the same kind as its step' => sub {
    $node->sql(<<~'SQL');
        CREATE FUNCTION find(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql AS 'SELECT job.payload';
        SQL
    my $run = $rig->run($rig->queue(probe => 'find', match => { amount => '$.amount' }),
        [{ fault => 'lost_reply' }]);
    is("$run->{summary} $run->{sent}", 'done done 1', 'a function for a call');

    my $queue = $rig->queue($rig->probed);
    $rig->call('dlq_define_step', queue => $queue, step => 'pay', reset => '{url}');
    $pay->rules({ method => 'GET', json => [{ id => 'ch_9' }] });
    my $job = $rig->enqueue($queue);
    $node->sql("SELECT dlq_claim('$queue', lease => '1ms')");
    is($rig->settled($job)->{result}{id}, 'ch_9', 'a URL for a pull step');
};

done_testing();
