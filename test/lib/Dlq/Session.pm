# A psql that stays connected, for open transactions and statements that block.
# Get one from Dlq::Cluster's session().
package Dlq::Session;

use v5.36;

use Carp     qw(confess);
use IPC::Run ();

use Dlq::Util;

my $MARK = '-- end of reply --';

sub new ($class, @command)
{
    my $self = bless { in => q{}, out => q{}, err => q{}, owner => $$ }, $class;
    $self->{timer} = IPC::Run::timer($Dlq::Util::TIMEOUT);
    $self->{psql}  = IPC::Run::start(\@command, \@{$self}{qw(in out err)}, $self->{timer});
    $self->{pid}   = $self->sql('SELECT pg_backend_pid()');
    return $self;
}

# The backend's process id.
sub pid ($self) { return $self->{pid} }

# Adds the first error's SQLSTATE, or '00000', to what psql printed.
sub with_sqlstate ($reply)
{
    my ($state) = $reply->{err} =~ /\b(?:ERROR|FATAL|PANIC):  ([0-9A-Z]{5}): /;

    # psql carries on after the first statement that it fails to write to a dead backend.
    $state //= '08006' if $reply->{err} =~ /^(?:server closed the connection|could not send data)/m;
    $reply->{sqlstate} = $state // ($reply->{ok} ? '00000' : '08006');
    $reply->{ok}       = $reply->{sqlstate} eq '00000';
    return $reply;
}

# Sends statements without waiting; result() collects the reply.
sub send_sql ($self, $sql)
{
    utf8::encode($sql) if utf8::is_utf8($sql);
    $self->{sql} = $sql;
    $self->{in} .= "$sql\n;\n\\echo $MARK\n\\warn $MARK\n";
    $self->{timer}->start($Dlq::Util::TIMEOUT);
    $self->_pump('pump_nb') while length $self->{in};
    return $self;
}

sub _pump ($self, $how = 'pump')
{
    local $SIG{PIPE} = 'IGNORE';
    confess "timed out in: $self->{sql}\n$self->{err}" if $self->{timer}->is_expired;
    return $self->{psql}->$how;
}

# Waits for the reply to send_sql: {ok, out, err, sqlstate}.
sub result ($self)
{
    my $complete = sub { $self->{out} =~ /\Q$MARK\E\n/ && $self->{err} =~ /\Q$MARK\E\n/ };
    $self->{timer}->start($Dlq::Util::TIMEOUT);
    $self->_pump while !$complete->() && $self->{psql}->pumpable;

    my %reply = (ok => scalar $complete->());
    for my $stream (qw(out err))
    {
        my ($text, $rest) = split /\n?\Q$MARK\E\n/, $self->{$stream}, 2;
        ($reply{$stream}, $self->{$stream}) = ($text // q{}, $rest // q{});
    }
    return with_sqlstate(\%reply);
}

sub try_sql ($self, $sql) { return $self->send_sql($sql)->result }

# Returns the output, and dies on an error.
sub sql ($self, $sql)
{
    my $reply = $self->try_sql($sql);
    confess "$reply->{err}\nin: $sql" if !$reply->{ok};
    return $reply->{out};
}

# Disconnects, which rolls an open transaction back.
sub quit ($self)
{
    my $psql = delete $self->{psql} or return;
    $psql->kill_kill(grace => 2);
    return;
}

sub DESTROY ($self)
{
    local ($?, $@) = (0, q{});
    $self->quit if $self->{owner} == $$ && ${^GLOBAL_PHASE} ne 'DESTRUCT';
    return;
}

1;
