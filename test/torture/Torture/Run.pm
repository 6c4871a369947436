# One torture run: a cluster, a destination, the application's processes, and the checker.
# The seed fixes the jobs, their fates and the order of the kills; timing does the rest.
package Torture::Run;

use v5.36;

use HTTP::Tiny;
use List::Util qw(max min);
use POSIX      qw(ceil);
use Test::More;
use Time::HiRes qw(sleep time);

use Dlq::Cluster;
use Dlq::PaymentService;
use Dlq::Util qw(append_file slurp wait_until write_file);
use Torture::Actors;
use Torture::Chaos;

my @PROMISES = (
    'ordering keys and compensations keep their order',
    'no committed job is lost',
    'SQL steps commit once, with their record',
    'no done step runs again',
    'no unknown effect is sent again unasked',
    'messages stay as they were, and cases close on evidence',
);

# Options: seed, jobs, kills.
sub new ($class, %option)
{
    my $self = bless { %option, owner => $$, actors => [] }, $class;
    $self->{batch}   = min(500, ceil($option{jobs} / (4 * max($option{kills}, 1))));
    $self->{batches} = ceil($option{jobs} / $self->{batch});

    $self->{destination} = Dlq::PaymentService->start(seed => $option{seed});
    $self->{node}        = Dlq::Cluster->new('torture', conf => <<~'CONF')->start;
        dlq.allowed_networks = '127.0.0.1'
        max_prepared_transactions = 4
        max_worker_processes = 12
        shared_buffers = 256MB
        autovacuum_naptime = 2s
        jit = off
        CONF
    my %vars = (%{$self}{qw(seed jobs batch)}, origin => $self->destination->url);
    $self->node->sql(slurp("test/torture/$_.sql"), vars => \%vars) for qw(shop clerk);
    write_file($self->file($_), q{}) for qw(allowed acknowledged surprises);
    return $self;
}

sub node        ($self)        { return $self->{node} }
sub destination ($self)        { return $self->{destination} }
sub file        ($self, $name) { return $self->node->dir . "/$name" }

# The processes talk through files. This one grows by a byte for each batch that may be placed.
sub batches_allowed ($self) { return -s $self->file('allowed') || 0 }

sub batches_placed ($self) { return slurp($self->file('acknowledged')) =~ tr/\n// }

sub note_surprise ($self, $text) { return append_file($self->file('surprises'), "$text\n") }

sub allow ($self, $share)
{
    my $more = ceil($share * $self->{batches}) - $self->batches_allowed;
    return append_file($self->file('allowed'), q{.} x $more);
}

sub start_actors ($self)
{
    my $start = sub ($user, $turn, @arguments) {
        push @{ $self->{actors} },
          Torture::Actors::start(
            $self, $user,
            int rand 1e9,
            sub ($actor) { $actor->$turn(@arguments) }
          );
    };
    $start->(shop => 'produce', $_) for 0 .. $Torture::Actors::PRODUCERS - 1;
    $start->(shop => 'pull',    $_) for qw(orders mail mail);
    $start->(clerk => $_) for qw(tend_cases click);
    return;
}

sub stop_actors ($self)
{
    local $? = 0;
    my @actors = splice @{ $self->{actors} };
    kill 'KILL', @actors;
    waitpid $_, 0 for @actors;
    return;
}

sub DESTROY ($self) { return $self->{owner} == $$ && $self->stop_actors }

# Waits until so few jobs and open cases are left. False if their number stops falling, or once
# a client has had an unexpected error, which may be why.
sub wait_for_backlog ($self, $limit)
{
    my ($lowest, $since) = (undef, time);
    while (time - $since < $Dlq::Util::TIMEOUT && !-s $self->file('surprises'))
    {
        my $left = $self->node->sql(<<~'SQL');
            SELECT (SELECT count(*) FROM dlq.outbox)
                 + (SELECT count(*) FROM dlq.quarantine WHERE closed_at IS NULL)
            SQL
        return 1 if $left <= $limit;
        ($lowest, $since) = ($left, time) if $left < ($lowest // $left + 1);
        sleep 0.2;
    }
    return 0;
}

sub wait_for_producers ($self)
{
    return wait_until(sub { "the producers\n" . substr slurp($self->file('surprises')), 0, 2000 },
        sub { $self->batches_placed >= $self->batches_allowed });
}

# Each kill comes while a fresh share of the jobs is being placed and worked.
sub torture ($self)
{
    my $chaos = Torture::Chaos->new($self->node);
    srand $self->{seed};
    $self->destination->rules(Torture::Chaos::destination_rules());
    $self->start_actors;
    for my $kill (1 .. $self->{kills})
    {
        $self->allow(($kill - 0.5) / $self->{kills});
        sleep rand 0.2;
        $chaos->harass;
        $self->wait_for_producers;
        $self->allow($kill / $self->{kills});
        sleep rand 0.15;
        $chaos->kill_one;
        $self->wait_for_backlog(max(4000, 3 * $self->{jobs} / $self->{kills})) or last;
        note("$kill kills") if $kill % 20 == 0;
    }
    $chaos->calm;
    $self->allow(1);
    $self->wait_for_producers;
    $self->destination->rules;
    $self->{drained} = $self->wait_for_backlog(0);
    $self->{tally}   = $chaos->tally;
    return $self->stop_actors;
}

# Runs the checker. Gives each violation as {promise, n, what}.
sub violations ($self)
{
    my $client = HTTP::Tiny->new(map { $_ => undef } qw(proxy http_proxy https_proxy));
    my $books  = $client->get($self->destination->url('/_/ledger'))->{content};
    my $sql    = join "\n",
      'CREATE TEMP TABLE ledger (books jsonb); CREATE TEMP TABLE acknowledged (batch integer);',
      'COPY ledger FROM STDIN;', $books =~ s/\\/\\\\/gr, '\.', 'COPY acknowledged FROM STDIN;',
      slurp($self->file('acknowledged')) . '\.', slurp('test/torture/check.sql'),
      'SELECT * FROM violation ORDER BY promise, n LIMIT 1000';
    my $rows =
      $self->node->sql($sql, vars => { producers => $Torture::Actors::PRODUCERS }, timeout => 3600);
    return map { /\A(?<promise>\d)[|](?<n>\d*)[|](?<what>.*)/ ? {%+} : () } split /\n/, $rows;
}

sub describe_job ($self, $n)
{
    return $self->node->sql(<<~"SQL");
        SELECT jsonb_pretty(dlq_inspect(job_id) #- '{payload,pad}') FROM placed JOIN dlq.jobs USING (job_id) WHERE n = $n;
        SELECT * FROM audit.seen WHERE n = $n
        SQL
}

sub figures ($self)
{
    my %figures = map { split /[|]/ } split /\n/, $self->node->sql(<<~'SQL');
        SELECT 'jobs', count(*) FROM placed;
        SELECT 'jobs enqueued again by key', count(*) FROM placed_again;
        SELECT 'jobs cancelled', count(*) FROM cancelled;
        SELECT 'effects: ' || CASE WHEN undo THEN 'undo' ELSE kind END, count(*)
        FROM audit.seen JOIN steps USING (step) GROUP BY 1;
        SELECT 'effects repeated by an idempotent step', sum(repeats) FROM audit.tally WHERE idempotent;
        SELECT 'cases closed: ' || verdict, count(*) FROM dlq.quarantine WHERE state = 'closed' GROUP BY 1;
        SELECT 'failed attempts: ' || error_class, count(*) FROM dlq.attempt WHERE error_class <> '' GROUP BY 1;
        SELECT 'decisions: ' || action, count(*) FROM dlq.audit_log WHERE actor = 'clerk' GROUP BY 1
        SQL
    return { %figures, map { ("chaos: $_" => $self->{tally}{$_}) } keys %{ $self->{tally} } };
}

# Reports, as tests, on each promise and on the health of the run.
sub judge ($self)
{
    my @violations = $self->violations;
    for my $promise (1 .. 5, 0)
    {
        my @found = grep { $_->{promise} == $promise } @violations;
        next if is(scalar @found, 0, $PROMISES[$promise]);
        diag("job $_->{n}: $_->{what}") for @found[0 .. min($#found, 9)];
        diag($self->describe_job($found[0]{n})) if $found[0]{n};
    }
    ok($self->{drained}, 'every job ends, and every case closes')
      or diag($self->node->sql('SELECT * FROM dlq.dead_letters LIMIT 10'));
    is(substr(slurp($self->file('surprises')), 0, 3000), q{}, 'no client gets an unexpected error');

    my @alarms =
      $self->node->log_text =~ /^(.*(?:PANIC|TRAP|by signal (?!9)|dlq \w+: WARNING).*)$/mg;
    is(join("\n", splice @alarms, 0, 10), q{}, 'no process crashes or complains by itself');

    my $indexes = $self->node->try_sql(<<~'SQL', timeout => 3600);
        CREATE EXTENSION IF NOT EXISTS amcheck;
        SELECT bt_index_check(oid, heapallindexed => true) FROM pg_class
        WHERE relkind = 'i' AND relnamespace = 'dlq'::regnamespace
        SQL
    is($indexes->{err}, q{}, "dlq's indexes match its tables");

    my $figures = $self->figures;
    note(sprintf '%9d  %s', $figures->{$_}, $_) for sort keys %{$figures};
    return $figures;
}

1;
