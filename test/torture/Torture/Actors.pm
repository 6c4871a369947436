# The application's processes. Each repeats one turn until it is stopped, through lost connections.
package Torture::Actors;

use v5.36;

use Carp qw(croak);
use HTTP::Tiny;
use IO::Socket::INET;
use JSON::PP    qw(decode_json);
use POSIX       ();
use Time::HiRes qw(sleep time);

use Dlq::Util qw(append_file);

our $PRODUCERS = 2;

my $LEASE = 4;

# Kills and cancels cause these; any other error of a producer or a pull worker is a finding.
my $UPSET = qr/\A(?:08|57|40P01)/;

# The people race each other, so dlq also refuses much of what they try.
my $REFUSED = qr/$UPSET|\A(?:55|P0002|DQ4)/;

# Forks a process that calls $turn for as long as its parent lives. Returns its pid.
sub start ($run, $user, $seed, $turn)
{
    my $parent = $$;
    my $pid    = fork // croak "fork: $!";
    return $pid if $pid;

    local $SIG{PIPE} = 'IGNORE';
    local @SIG{qw(INT TERM HUP)} = ('DEFAULT') x 3;
    srand $seed;
    my $self = bless { run => $run, user => $user, owed => [], late => [] }, __PACKAGE__;
    $self->{http} = HTTP::Tiny->new(map { $_ => undef } qw(proxy http_proxy https_proxy));
    while (getppid == $parent)
    {
        next                    if eval { $turn->($self); 1 };
        $run->note_surprise($@) if !ref $@;
        delete $self->{session};
        sleep 0.1;
    }
    return POSIX::_exit(0);
}

# Gives the rows. After an expected error, it ends the turn, or gives nothing if it was a refusal.
sub ask ($self, $sql, $expected = $UPSET)
{
    my $reply = eval {
        $self->{session} //= $self->{run}->node->session(user => $self->{user});
        $self->{session}->try_sql($sql);
    } // croak {};
    croak "$reply->{err}\nin: $sql" if !$reply->{ok} && $reply->{sqlstate} !~ $expected;
    croak {}                        if $reply->{sqlstate}                  =~ $UPSET;
    return map { [split /[|]/] } split /\n/, $reply->{out};
}

sub commit_batch ($self, $batch)
{
    my $finish = "SELECT format('COMMIT PREPARED %L', gid) FROM pg_prepared_xacts
        WHERE gid = 'batch $batch' \\gexec\n";
    $self->ask($finish);
    $self->ask("BEGIN; SELECT place($batch); ROLLBACK") if rand() < 0.08;
    return $self->ask("SELECT place($batch)")           if rand() < 0.85;

    # A failed transaction is not prepared but rolled back, with only the first error to show it.
    $self->ask("BEGIN; SELECT place($batch); PREPARE TRANSACTION 'batch $batch'");
    return $self->ask($finish);
}

sub produce ($self, $producer)
{
    my $run   = $self->{run};
    my $batch = $self->{batch} //= $producer;
    return sleep 0.01 if $batch >= $run->batches_allowed;

    $self->commit_batch($batch);
    append_file($run->file('acknowledged'), "$batch\n");
    $self->{batch} += $PRODUCERS;
    $self->ask("SELECT place($batch)") if rand() < 0.08;
    my $queue = (qw(bulk accounts orders hooks mail))[rand 5];
    return $self->ask("SELECT cancel_one($batch, '$queue')");
}

# Gives the status, or 0. HTTP::Tiny sends head and body apart, and so waits 40 ms for each call.
sub post ($self, $path, $key, $body)
{
    my $socket = $self->{socket} //=
      IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $self->{run}->destination->port);
    my $length = length $body;
    syswrite $socket,
      "POST $path HTTP/1.1\r\nIdempotency-Key: $key\r\nContent-Length: $length\r\n\r\n$body";
    sysread $socket, my $reply, 65_536;
    my ($status) = ($reply // q{}) =~ m{\AHTTP/1.1 (\d+)} or delete $self->{socket};
    return $status // 0;
}

# Does a pulled step at the destination. Gives the statement that reports it, or the lease if all
# went well, or nothing if the worker is to forget the job, as one that died would.
sub deliver ($self, $lease, $step, $n, $book, $key)
{
    my $luck = rand;
    return if $luck < 0.004;
    my $status = $self->post("/$book", $key, qq({"n": $n, "step": "$step"}));
    return "SELECT dlq_fail('$lease', 'quota', 'refused')"     if $status == 429 || $status == 503;
    return "SELECT dlq_fail('$lease', 'transport', 'no word')" if $status != 200;
    return                                                     if $luck < 0.008;
    return "SELECT dlq_complete('$lease', '{\"sent\": true}')" if $luck < 0.05;
    push @{ $self->{ $luck < 0.06 ? 'late' : 'owed' } }, [$lease, time + $LEASE + rand 2];
    return;
}

sub pull ($self, $queue)
{
    my ($owed, $late) = @{$self}{qw(owed late)};
    push @{$owed}, shift @{$late} while @{$late} && $late->[0][1] < time;

    my $complete = join q{,}, map { $_->[0] } @{$owed};
    my $asked_at = time;
    my @jobs     = $self->ask(<<~"SQL");
        SELECT lease, step, payload -> 'n', payload ->> 'book', effect_key
        FROM dlq_claim('$queue', 20, '$LEASE s', wait => '200 ms', complete => '{$complete}')
        SQL
    @{$owed} = ();

    # Nothing can stop a worker that acts after its lease, so this one keeps well clear of the end.
    my @reports = map {
        time - $asked_at < $LEASE / 2 ? $self->deliver(@{$_}) : "SELECT dlq_unclaim('$_->[0]')"
    } @jobs;
    return @reports && $self->ask(join(";\n", @reports), qr/$UPSET|DQ410/);
}

# Looks for a step's effect, or its undo, in the destination's ledger.
sub look_up ($self, $book, $n, $step, $undo)
{
    my $reply = $self->{http}->get($self->{run}->destination->url("/$book?n=$n&step=$step"));
    return if $reply->{status} != 200;
    my $latest = decode_json($reply->{content})->[-1];
    return $latest && ($latest->{undo} // 0) == $undo ? 'done' : 'absent';
}

sub tend_cases ($self)
{
    my @rulings;
    for my $doubt ($self->ask('TABLE doubts'))
    {
        my ($job, $failed_at, $book, $n, $step, $undo) = @{$doubt};
        my $state = $self->look_up($book, $n, $step, $undo) or next;
        push @rulings, "SELECT rule('$job', '$failed_at', '$step', '$state');\n";
    }
    $self->ask(join(q{}, @rulings) . <<~'SQL', $REFUSED);
        SELECT ask_probes();
        SELECT mend();
        TABLE replays_to_make \gexec
        SQL
    return sleep 0.3;
}

sub click ($self)
{
    $self->ask("TABLE clicks \\gexec\n", $REFUSED);
    return sleep 0.4;
}

1;
