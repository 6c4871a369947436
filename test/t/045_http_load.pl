# Many calls in flight: memory, descriptors, and a stalled destination's neighbours.
use v5.36;

use List::Util qw(sum);
use Test::More;

use Dlq::HttpRig;
use Dlq::Util qw(run_ok slurp);

# The usual soft limit, which the dispatcher has to lift by itself.
run_ok(['prlimit', "--pid=$$", '--nofile=1024:']);

my $ca  = Dlq::PaymentService::authority();
my $rig = Dlq::HttpRig->new(conf => "dlq.ca_file = '$ca->{file}'");
my ($node, $pay) = ($rig->node, $rig->pay);

# The peak, less what is mapped from files and shared memory, which never shrinks here.
sub peak_private_mb ($pid)
{
    my %kb = slurp("/proc/$pid/status") =~ /^(\w+):\s+(\d+) kB/gm;
    return ($kb{VmHWM} - sum @kb{qw(RssFile RssShmem)}) / 1024;
}

subtest 'a stalled destination delays no other' => sub {
    my $stalled = Dlq::PaymentService->start;
    my $stuck   = $rig->queue(url => $stalled->url('/charges'), timeout => '1h');
    my $healthy = $rig->queue;
    $stalled->rules({ fault => 'timeout' });
    $rig->enqueue_many($stuck, 5000);
    $rig->wait_for_held(100, $stalled);
    $rig->enqueue_many($healthy, 100);
    $rig->wait_for_queue($healthy);
    is($rig->count($healthy, 'done'), 100, 'the healthy jobs finish');
    is($rig->count($stuck,   'done'), 0,   'while the others wait');

    $stalled->rules;
    $stalled->release;
    $rig->wait_for_queue($stuck);
    is($rig->count($stuck, 'done'), 5000, 'and finish later');
};

subtest '1,000 HTTPS calls with large replies' => sub {
    my $secure =
      Dlq::PaymentService->start(
        certificate => Dlq::PaymentService::certificate($ca, 'IP:127.0.0.1'));
    my @queues = map {
        $rig->queue(
            url     => $secure->url('/charges'),
            timeout => '1h',
            policy  => { concurrency => 100 }
        )
    } 1 .. 10;

    # Each stalls just short of its end. Most are past the cut; the rest swell when parsed.
    $secure->rules(
        { body => '[' . '1,' x 32_000 . '1]', sent   => 64_000,  end  => 'stall', times => 300 },
        { body => 'x',                        repeat => 150_000, sent => 65_000,  end => 'stall' });
    $rig->enqueue_many($_, 100) for @queues;
    $rig->wait_for_held(1000, $secure);

    # One call elsewhere keeps the dispatcher from retiring before it is measured.
    $pay->rules({ fault => 'timeout' });
    $rig->enqueue($rig->queue(timeout => '1h'));
    $rig->wait_for_held(1);
    my $dispatcher = $rig->dispatcher;
    $secure->release;
    $rig->wait_for_queue($_) for @queues;

    my $peak = peak_private_mb($dispatcher);
    note slurp("/proc/$dispatcher/status") =~ /^(VmHWM.*)/m;
    $pay->release;
  SKIP:
    {
        skip 'the sanitizers hold freed memory back', 1 if $ENV{DLQ_SANITIZED};
        cmp_ok($peak, '<', 128, sprintf 'the dispatcher peaks at %d MB', $peak);
    }
    is(sum(map { $rig->count($_, 'done') } @queues), 1000, 'all are done');
    is($node->sql(<<~'SQL'),                         300,  'replies under the cut are whole');
        SELECT count(*) FROM dlq.effects
        WHERE CASE jsonb_typeof(result) WHEN 'array' THEN jsonb_array_length(result) = 32001 END
        SQL
};

subtest 'calls in flight outlast a VACUUM FULL' => sub {
    my $queue = $rig->queue(timeout => '1h');
    $pay->rules({ fault => 'timeout' });
    $rig->enqueue_many($queue, 100);
    $rig->wait_for_held(100);
    $node->sql('VACUUM FULL dlq.outbox');
    $pay->release;
    $rig->wait_for_queue($queue);
    is($rig->count($queue, 'done'), 100, 'which moves their rows');
};

subtest 'a shutdown lets calls end' => sub {
    my $queue = $rig->queue;
    $pay->rules({ delay => 1 });
    $rig->enqueue_many($queue, 10);
    $rig->wait_for_held(1);
    $node->restart;
    $rig->wait_for_queue($queue);
    is($rig->count($queue, 'done'), 10, 'no effect is left unknown');
};

done_testing();
