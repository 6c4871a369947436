# Files, commands, ports and polling, for the tests, the demo and the benchmarks.
package Dlq::Util;

use v5.36;

use Carp       qw(confess);
use Exporter   qw(import);
use File::Temp ();
use IO::Socket::INET;
use IPC::Run    ();
use POSIX       ();
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(append_file capture free_port give_to_server run_ok server_dir slurp spawn
  unprivileged wait_until write_file);

# Seconds after which any wait is taken for a hang.
our $TIMEOUT = $ENV{DLQ_TIMEOUT} // 120;

# Servers refuse to run as root.
my @SERVER_IDS = $> == 0 ? (getpwnam 'nobody')[2, 3] : ();

sub slurp ($path, $offset = 0)
{
    open my $file, '<', $path or confess "$path: $!";
    seek $file, $offset, 0;
    my $text = do { local $/ = undef; <$file> };
    close $file;
    return $text // q{};
}

sub _write ($mode, $path, $text)
{
    open my $file, $mode, $path or confess "$path: $!";
    print {$file} $text;
    close $file or confess "$path: $!";
    return $path;
}

sub write_file  ($path, $text) { return _write('>',  $path, $text) }
sub append_file ($path, $text) { return _write('>>', $path, $text) }

# The command, changed to run as the servers' user.
sub unprivileged (@command)
{
    return @command if !@SERVER_IDS;
    return 'setpriv', "--reuid=$SERVER_IDS[0]", "--regid=$SERVER_IDS[1]", '--clear-groups',
      @command;
}

sub give_to_server ($path)
{
    chown @SERVER_IDS, $path or confess "$path: $!" if @SERVER_IDS;
    return $path;
}

# A private directory of the servers' user, removed at exit.
sub server_dir ()
{
    return give_to_server(File::Temp::tempdir('dlq-XXXXXX', TMPDIR => 1, CLEANUP => 1));
}

sub free_port ()
{
    my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)
      or confess "no free port: $@";
    return $socket->sockport;
}

# Runs a command to its end. Options: in, env, dir, timeout. Returns {ok, out, err}.
sub capture ($command, %option)
{
    my %env = %{ $option{env} // {} };
    local @ENV{ keys %env } = values %env;
    my ($in, $out, $err) = ($option{in} // q{}, q{}, q{});
    utf8::encode($in) if utf8::is_utf8($in);

    # Not a pipe, which would break if the command ended without reading it.
    my $input   = File::Temp->new;
    my $harness = IPC::Run::harness(
        $command, '<', write_file($input->filename, $in), '>', \$out, '2>', \$err,
        init => sub { chdir($option{dir} // q{.}) },
        IPC::Run::timeout($option{timeout} // $TIMEOUT)
    );
    my $ok = eval { $harness->run || 0 };
    if (!defined $ok)
    {
        my $error = $@;
        $harness->kill_kill(grace => 2);
        confess "@{$command}: $error$in\n$err";
    }
    chomp($out, $err);
    return { ok => $ok, out => $out, err => $err };
}

# Like capture, but returns the output and dies on failure.
sub run_ok ($command, %option)
{
    my $run = capture($command, %option);
    confess "@{$command} failed:\n$run->{out}\n$run->{err}\n" if !$run->{ok};
    return $run->{out};
}

# Starts a command with its output appended to a file, and returns its pid.
sub spawn ($command, $log)
{
    my $pid = fork // confess "fork: $!";
    return $pid if $pid;
    chdir q{/};
    open STDIN,  '<',  '/dev/null' or POSIX::_exit(126);
    open STDOUT, '>>', $log        or POSIX::_exit(126);
    open STDERR, '>&', \*STDOUT    or POSIX::_exit(126);
    exec { $command->[0] } @{$command} or POSIX::_exit(127);
}

# Polls until the code returns a true value, and returns that. $what is text, or code giving it.
sub wait_until ($what, $code, $timeout = $TIMEOUT)
{
    my ($deadline, $pause) = (time + $timeout, 0.005);
    while (time < $deadline)
    {
        my $value = $code->();
        return $value if $value;
        sleep $pause;
        $pause *= 1.5 if $pause < 0.1;
    }
    confess 'timed out waiting for ', ref $what ? $what->() : $what;
}

1;
