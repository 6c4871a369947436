# A cluster whose HTTP steps call a mock payment service, and short ways to run jobs through it.
package Dlq::HttpRig;

use v5.36;

use JSON::PP;

use Dlq::Cluster;
use Dlq::PaymentService;
use Dlq::Util qw(wait_until);

my $JSON = JSON::PP->new->utf8->canonical->allow_nonref;

# Options: conf and initdb for the cluster, and service for Dlq::PaymentService->start.
sub new ($class, %option)
{
    my $conf = "dlq.allowed_networks = '127.0.0.1'\n" . ($option{conf} // q{});
    my $self = bless { queues => 0 }, $class;
    $self->{pay}  = Dlq::PaymentService->start(%{ $option{service} // {} });
    $self->{node} = Dlq::Cluster->new('main', conf => $conf, %option{initdb})->start;
    return $self;
}

sub node ($self) { return $self->{node} }
sub pay  ($self) { return $self->{pay} }

sub literal ($value)
{
    my $text = ref $value ? $JSON->encode($value) : $value;
    return q{'} . $text =~ s/'/''/gr . q{'};
}

# A call with named arguments, as SQL. References go as JSON.
sub call_sql ($function, %argument)
{
    my @named = map { "$_ => " . literal($argument{$_}) } sort keys %argument;
    return "SELECT $function(" . join(', ', @named) . ');';
}

sub call ($self, @call) { return $self->node->sql(call_sql(@call)) }

# A new queue that retries at once, with one step, "pay". The arguments are the step's; policy holds
# the queue's, and secrets those to set. Returns its name.
sub queue ($self, %step)
{
    my $name    = 'q' . ++$self->{queues};
    my %policy  = (backoff => '10ms', max_attempts => 3, %{ delete $step{policy} // {} });
    my %secrets = %{ delete $step{secrets} // {} };
    $step{url} //= $self->pay->url('/charges');
    $self->node->sql(
        join "\n",
        call_sql('dlq_define_queue', queue => $name, %policy),
        call_sql('dlq_define_step',  queue => $name, step => 'pay', %step),
        map { call_sql('dlq_set_secret', queue => $name, name => $_, value => $secrets{$_}) }
          keys %secrets
    );
    return $name;
}

# The options for a step whose probe asks the mock.
sub probed ($self)
{
    return (probe_url => $self->pay->url('/charges?key={effect_key}'), probe_delay => '50ms');
}

sub enqueue ($self, $queue, $payload = { amount => 100 }, %argument)
{
    return $self->call('dlq_enqueue', queue => $queue, payload => $payload, %argument);
}

# Enqueues {"n": 1} to {"n": $count}, each with n as its key.
sub enqueue_many ($self, $queue, $count)
{
    return $self->node->sql(<<~"SQL");
        SELECT count(dlq_enqueue('$queue', jsonb_build_object('n', n, 'amount', 100), n::text))
        FROM generate_series(1, $count) n
        SQL
}

# Waits until the job is done or quarantined. Gives its state; the last step's effect and result;
# its case's class, code and error; and the last failed attempt's detail and destination.
sub settled ($self, $job)
{
    my $query = <<~"SQL";
        SELECT to_jsonb(found) FROM (
            SELECT j.state, e.state AS effect, e.result, d.error_class AS class,
                d.error_code AS code, d.error, a.detail, a.destination
            FROM dlq.jobs j
            LEFT JOIN dlq.dead_letters d ON d.job_id = j.job_id
            LEFT JOIN dlq.effects e ON e.job_id = j.job_id AND e.step = 'pay'
            LEFT JOIN dlq.attempts a ON a.job_id = j.job_id
            WHERE j.job_id = '$job' AND j.state IN ('done', 'quarantined')
            ORDER BY a.attempt DESC LIMIT 1) found
        SQL
    return $JSON->decode(wait_until("job $job to settle", sub { $self->node->sql($query) }));
}

# Runs one job under the mock's rules. Gives what settled() does, and also "requests": those that
# the mock saw meanwhile; "sent": how many were not probes; and "summary": state, effect and class.
sub run ($self, $queue, $rules = [], @job)
{
    $self->pay->rules(@{$rules});
    my $before = $self->pay->stats->{requests};
    my $job    = $self->enqueue($queue, @job);
    my $found  = $self->settled($job);
    my @seen   = $self->pay->requests($before);
    return {
        %{$found},
        job      => $job,
        requests => \@seen,
        sent     => scalar(grep { $_->{method} ne 'GET' } @seen),
        summary  => join(q{ }, grep { defined } @{$found}{qw(state effect class)}),
    };
}

sub wait_for_queue ($self, $queue)
{
    return $self->node->poll_until(<<~"SQL", 0);
        SELECT count(*) FROM dlq.jobs
        WHERE queue = '$queue' AND state NOT IN ('done', 'quarantined')
        SQL
}

sub count ($self, $queue, $state)
{
    return $self->node->sql(
        "SELECT count(*) FROM dlq.jobs WHERE queue = '$queue' AND state = '$state'");
}

sub wait_for_held ($self, $count, $service = $self->pay)
{
    return wait_until("$count stalled calls", sub { $service->stats->{held} >= $count });
}

sub dispatcher ($self)
{
    my $query = q{SELECT pid FROM pg_stat_activity
        WHERE backend_type LIKE 'dlq dispatcher%' AND datname = current_database()};
    return wait_until('a dispatcher', sub { $self->node->try_sql($query)->{out} });
}

1;
