# What is done to the server, its workers and the destination.
package Torture::Chaos;

use v5.36;

use List::Util qw(shuffle);

use Dlq::Util qw(wait_until);

# The pull workers call the destination too, but only dlq's own calls ("via") are left hanging.
sub destination_rules ()
{
    my %post = (method => 'POST');
    return (
        (map { +{ %post, fault => $_, rate => 0.004, containing => '"via"' } } qw(stall timeout)),
        (
            map { +{ %post, fault => $_, rate => 0.006 } }
              qw(reset hang_up lost_reply error late_error busy throttle)
        ),
        { %post, fault => 'odd_bytes', rate => 0.005 },
        { %post, delay => 0.15, rate => 0.3, containing => '"via"' },
        (map { +{ method => 'GET', fault => $_, rate => 0.06 } } qw(reset error)),
    );
}

# Signals a dlq process of this cluster, a busy one if there is one. False if there is none.
sub signal_worker ($node, $signal, $role)
{
    my $pid = $node->try_sql(<<~"SQL")->{out} or return 0;
        SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'dlq $role%'
        ORDER BY state = 'active' DESC, random() LIMIT 1
        SQL
    my $offset = $node->log_size;
    kill $signal, $pid or return 0;
    return 1 if $signal ne 'KILL';

    # The server now restarts by itself, unless the worker had just left.
    return eval {
        wait_until('a restart', sub { $node->log_text($offset) =~ /reinitializing/ ? 1 : 0 }, 20);
    };
}

my %KILLS = (
    'server killed'         => sub ($node) { $node->kill9->start },
    'immediate shutdown'    => sub ($node) { $node->restart('immediate') },
    'fast shutdown'         => sub ($node) { $node->restart('fast') },
    'runner killed'         => sub ($node) { signal_worker($node, 'KILL', 'runner') },
    'dispatcher killed'     => sub ($node) { signal_worker($node, 'KILL', 'dispatcher') },
    'runner terminated'     => sub ($node) { signal_worker($node, 'TERM', 'runner') },
    'dispatcher terminated' => sub ($node) { signal_worker($node, 'TERM', 'dispatcher') },
    'launcher terminated'   => sub ($node) { signal_worker($node, 'TERM', 'launcher') },
);

sub new ($class, $node) { return bless { node => $node, deck => [], tally => {} }, $class }

sub tally ($self) { return $self->{tally} }

# Kills are dealt from a deck, so that a short run has every kind.
sub kill_one ($self)
{
    my ($node, $deck) = @{$self}{qw(node deck)};
    @{$deck} = shuffle('server killed', 'runner terminated', sort keys %KILLS) if !@{$deck};
    my $kind = shift @{$deck};
    $kind = 'server killed' while !$KILLS{$kind}->($node);
    $self->{tally}{$kind}++;
    $node->poll_until('SELECT true');
    return;
}

# Cancels statements, and now and then takes or drops an old snapshot, or vacuums.
sub harass ($self)
{
    my $node = $self->{node};
    my $luck = rand;
    $self->{tally}{'backends cancelled'} += $node->try_sql(<<~'SQL')->{out} || 0;
        SELECT count(*) FILTER (WHERE pg_cancel_backend(pid)) FROM pg_stat_activity
        WHERE state = 'active' AND (backend_type LIKE 'dlq %' OR usename IN ('shop', 'clerk'))
        SQL
    $node->try_sql('VACUUM dlq.outbox, dlq.lane, dlq.bell') if $luck > 0.9;
    return                                                  if $luck > 0.3;
    $self->{holder} = $node->session;
    $self->{holder}->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM dlq.outbox LIMIT 1');
    $self->{tally}{'snapshots held'}++;
    return;
}

sub calm ($self)
{
    delete $self->{holder};
    return;
}

1;
