# Against a service that misbehaves and never deduplicates, through kill -9 of the dispatcher and
# of the server: no charge twice, and no job lost.
use v5.36;

use Test::More;

use Dlq::HttpRig;
use Dlq::Util qw(wait_until);

my $JOBS = 600;
my $rig  = Dlq::HttpRig->new(service => { seed => 3 });
my ($node, $pay) = ($rig->node, $rig->pay);

my %policy = (max_attempts => 50, max_backoff => '100ms', concurrency => 40);
my @step   = (timeout => '1s', policy => \%policy);
my %queue  = (
    probed => $rig->queue(
        @step,
        url         => $pay->url('/probed'),
        probe_url   => $pay->url('/probed?key={effect_key}'),
        probe_delay => '500ms',
        match       => { n => '$.n' }
    ),
    blind => $rig->queue(@step, url => $pay->url('/blind')),
);
$rig->call('dlq_define_error', queue => $_, error_class => 'crash', max_attempts => 50)
  for values %queue;

my @faults = (
    (map { +{ method => 'POST', fault => $_, rate => 0.02 } } qw(stall timeout)),
    (
        map { +{ method => 'POST', fault => $_, rate => 0.03 } }
          qw(reset hang_up lost_reply error late_error busy throttle odd_bytes)
    ),
    (map { +{ method => 'GET', fault => $_, rate => 0.02 } } qw(reset error)),
);

# Each kill finds calls in flight, both charged and not.
sub kill_in_flight ($kill)
{
    my $goal = $pay->stats->{requests} + 200;
    wait_until('more calls', sub { $pay->stats->{requests} >= $goal });
    $pay->rules({ fault => 'timeout', method => 'POST', rate => 0.5 },
        { fault => 'stall', method => 'POST' });
    $rig->wait_for_held(30);
    $pay->rules(@faults);
    return $kill->();
}

# Slow replies make the work outlast the kills.
push @faults, { method => 'POST', delay => 0.1 };
$pay->rules(@faults);
$rig->enqueue_many($_, $JOBS) for values %queue;

kill_in_flight(
    sub {
        my $offset = $node->log_size;
        kill 'KILL', $rig->dispatcher;
        $node->wait_for_log(qr/ready to accept connections/, $offset);
    }
);
kill_in_flight(sub { $node->kill9->start });
kill_in_flight(sub { kill 'TERM', $rig->dispatcher });
$pay->rules(@faults[0 .. $#faults - 1]);
$rig->wait_for_queue($_) for values %queue;

# For each job, by its number: its state and effect, and the charges in the ledger.
sub compare ($name)
{
    my (%charges, %found);
    $charges{ $_->{n} }++ for $pay->ledger($name);
    for my $row (split /\n/, $node->sql(<<~"SQL"))
        SELECT j.key, j.state, e.state FROM dlq.jobs j LEFT JOIN dlq.effects e USING (job_id)
        WHERE j.queue = '$queue{$name}'
        SQL
    {
        my ($n, $state, $effect) = split /[|]/, $row;
        $found{ "$state $effect " . ($charges{$n} // 0) }++;
    }
    return \%found;
}

is_deeply(compare('probed'), { 'done done 1' => $JOBS }, 'with a probe, every job is charged once');

my $blind = compare('blind');
is_deeply(
    [sort keys %{$blind}],
    ['done done 1', 'quarantined unknown 0', 'quarantined unknown 1'],
    'without one, a job is charged once or is in quarantine as unknown'
);
is($rig->count($queue{blind}, 'done') + $rig->count($queue{blind}, 'quarantined'),
    $JOBS, 'and none is lost');
is($node->sql(q{SELECT count(*) > 0 FROM dlq.dead_letters WHERE error_class = 'crash'}),
    't', 'the kills caught calls in flight');

done_testing();
