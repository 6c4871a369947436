# A throwaway PostgreSQL cluster with dlq loaded, reachable only through a private socket.
# It is stopped and removed at exit; its log is kept in test/out/log.
package Dlq::Cluster;

use v5.36;

use Carp           qw(confess);
use File::Basename qw(basename);
use File::Copy     qw(copy);
use File::Path     qw(make_path remove_tree);
use File::Spec;
use POSIX qw(WNOHANG);

use Dlq::Session;
use Dlq::Util qw(append_file capture give_to_server run_ok server_dir slurp spawn unprivileged
  wait_until write_file);

my $PORT    = 54_329;    # Only names the socket, whose directory is the cluster's own.
my $LOG_DIR = File::Spec->rel2abs('test/out/log');
my $OWNER   = $$;
my @clusters;

# Options: conf (lines for postgresql.conf), initdb (arguments), extension (0 leaves CREATE
# EXTENSION to the caller), keep_in (a directory for a cluster that outlives this process).
sub new ($class, $name = 'main', %option)
{
    my $self = $class->_register($name, extension => 1, %option);
    return $self if -e $self->data_dir;

    $self->server_command(
        qw(initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 --locale=C),
        @{ $option{initdb} // [] },
        $self->data_dir
    );
    $self->append_conf(<<~"CONF");
        shared_preload_libraries = 'dlq'
        listen_addresses = ''
        port = $PORT
        fsync = off
        wal_keep_size = 256MB  # each base backup would recycle WAL that a standby has yet to read
        timezone = 'UTC'
        log_line_prefix = '%m [%p] %b: '
        CONF
    return $self->_own_socket->append_conf($option{conf} // q{});
}

sub _register ($class, $name, %option)
{
    confess 'run this through make: see CONTRIBUTING.md' if !$ENV{DLQ_STAGE};
    my $self = bless { %option, name => $name, dir => $option{keep_in} // server_dir() }, $class;
    make_path($self->dir, { mode => oct 700 });
    give_to_server($self->dir);
    append_file($self->log_file, q{});
    push @clusters, $self if !$self->{keep_in};
    return $self;
}

sub _own_socket ($self) { return $self->append_conf("unix_socket_directories = '$self->{dir}'") }

# The server can read and write in dir().
sub dir      ($self) { return $self->{dir} }
sub host     ($self) { return $self->{dir} }
sub port     ($self) { return $PORT }
sub data_dir ($self) { return "$self->{dir}/data" }
sub log_file ($self) { return "$self->{dir}/server.log" }

sub connstr ($self, %option)
{
    my ($db, $user) = map { ($_ // 'postgres') =~ s/(['\\])/\\$1/gr } @option{qw(db user)};
    return "host='$self->{dir}' port=$PORT dbname='$db' user='$user'";
}

# The environment that points any libpq client here.
sub env ($self)
{
    return (PGHOST => $self->host, PGPORT => $PORT, PGUSER => 'postgres', PGDATABASE => 'postgres');
}

sub append_conf ($self, $lines, $file = 'postgresql.conf')
{
    give_to_server(append_file($self->data_dir . "/$file", "$lines\n"));
    return $self;
}

# Runs a program such as pg_ctl or pg_upgrade as the server's user.
sub server_command ($self, @command)
{
    return run_ok([unprivileged(@command)], dir => $self->dir, env => { $self->env });
}

# Runs a program such as pg_dump against this cluster, and returns its output.
sub client_command ($self, @command) { return run_ok(\@command, env => { $self->env }) }

sub _pg_ctl ($self, @arguments)
{
    $self->server_command('pg_ctl', '--pgdata', $self->data_dir, @arguments);
    return $self;
}

sub _pid_file ($self)
{
    return split /\n/, eval { slurp($self->data_dir . '/postmaster.pid') } // q{};
}

sub _is_running ($pid)
{
    return (eval { slurp("/proc/$pid/stat") } // q{}) =~ /.*\) [^Z]/;
}

# The postmaster's process id, or 0 when it is not running.
sub pid ($self)
{
    my ($pid) = $self->_pid_file;
    return $pid && _is_running($pid) ? $pid : 0;
}

# The first start also creates the extension in database postgres.
sub start ($self)
{
    # Unless it is meant to stay, the server goes down with us however we end.
    my @lifetime = $self->{keep_in} ? 'setsid' : qw(setpriv --pdeathsig QUIT);
    my $pid = spawn([unprivileged(@lifetime, 'postgres', '-D', $self->data_dir)], $self->log_file);
    $self->{child} = $pid;
    wait_until(
        "$self->{name} to start",
        sub {
            confess "$self->{name} did not start:\n", $self->_log_tail if waitpid $pid, WNOHANG;
            my @lines = $self->_pid_file;
            return @lines >= 8 && $lines[0] == $pid && $lines[7] =~ /^(?:ready|standby)/;
        }
    );
    $self->sql('CREATE EXTENSION IF NOT EXISTS dlq') if delete $self->{extension};
    return $self;
}

sub _reap ($self)
{
    local $? = 0;
    waitpid delete $self->{child}, 0 if $self->{child};
    return $self;
}

sub stop ($self, $mode = 'fast')
{
    return $self->pid ? $self->_pg_ctl('stop', "--mode=$mode")->_reap : $self;
}

sub restart ($self, $mode = 'fast') { return $self->stop($mode)->start }
sub reload  ($self)                 { return $self->_pg_ctl('reload') }
sub promote ($self)                 { return $self->_pg_ctl('promote') }

# Changes reloadable settings, and waits until the postmaster has told every process.
sub configure ($self, %settings)
{
    my $before = $self->sql('SELECT pg_conf_load_time()');
    $self->sql("ALTER SYSTEM SET $_ = :'value'", vars => { value => $settings{$_} })
      for keys %settings;
    $self->reload->poll_until("SELECT pg_conf_load_time() > '$before'");
    return $self;
}

# Sends SIGKILL to the postmaster and all its children. start() then recovers.
sub kill9 ($self)
{
    my $pid = $self->pid or confess "$self->{name} is not running";
    kill 'STOP', $pid;    # so that it forks no child that we would miss
    my @all = ($pid, split /\n/, capture(['pgrep', '--parent', $pid])->{out});
    kill 'KILL', @all;
    wait_until("process $_ to die", sub { !_is_running($_) }) for @all;
    return $self->_reap;
}

sub destroy ($self)
{
    $self->stop('immediate');
    remove_tree($self->dir);
    return;
}

# A stopped copy of this running cluster, from a base backup.
sub backup ($self, $name, @arguments)
{
    my $copy = ref($self)->_register($name);
    $copy->server_command(qw(pg_basebackup --no-sync --checkpoint=fast --pgdata),
        $copy->data_dir, '--dbname', $self->connstr . " application_name=$name", @arguments);
    return $copy->_own_socket;
}

# A stopped streaming standby, whose application_name is $name.
sub standby ($self, $name = 'standby') { return $self->backup($name, '--write-recovery-conf') }

sub wait_for_catchup ($self, $standby)
{
    my $lsn = $self->sql('SELECT pg_current_wal_flush_lsn()');
    return $standby->poll_until("SELECT pg_last_wal_replay_lsn() >= '$lsn'");
}

sub _psql ($self, %option)
{
    my %vars = (VERBOSITY => 'verbose', %{ $option{vars} // {} });
    return qw(psql --no-psqlrc --quiet --no-align --tuples-only --dbname),
      $option{connstr} // $self->connstr(%option), map { "--set=$_=$vars{$_}" } keys %vars;
}

# Runs statements, each in its own transaction, up to the first error.
# Options: db, user, connstr, vars (for :'name'), timeout. Returns {ok, out, err, sqlstate}.
sub try_sql ($self, $sql, %option)
{
    my @command = ($self->_psql(%option), '--set=ON_ERROR_STOP=1');
    return Dlq::Session::with_sqlstate(capture(\@command, in => $sql, %option{timeout}));
}

# Like try_sql, but returns the output (columns joined by |) and dies on an error.
sub sql ($self, $sql, %option)
{
    my $reply = $self->try_sql($sql, %option);
    confess "$reply->{err}\nin: $sql" if !$reply->{ok};
    return $reply->{out};
}

sub session ($self, %option) { return Dlq::Session->new($self->_psql(%option)) }

# Repeats a query until it gives $expected, through errors and restarts. Dies on a timeout, and at
# once on a mistake in the query (class 42).
sub poll_until ($self, $sql, $expected = 't', %option)
{
    my $reply;
    return wait_until(
        sub { "'$expected' from: $sql\nlast reply: $reply->{out}$reply->{err}\n" },
        sub {
            $reply = $self->try_sql($sql, %option);
            confess "$reply->{err}\nin: $sql" if $reply->{sqlstate} =~ /^42(?:601|703|883)/;
            return $reply->{ok} && $reply->{out} eq $expected;
        },
        $option{timeout} // ()
    );
}

# Runs a pgbench script and returns the report. Arguments are pgbench's, such as '--client=16'.
sub pgbench ($self, $script, @arguments)
{
    my $file = write_file("$self->{dir}/pgbench-$$.sql", $script);
    return $self->client_command('pgbench', '--no-vacuum', "--file=$file", @arguments);
}

# Pass an earlier log_size() as $offset to see only what came after it.
sub log_size ($self)              { return -s $self->log_file || 0 }
sub log_text ($self, $offset = 0) { return slurp($self->log_file, $offset) }

sub wait_for_log ($self, $pattern, $offset = 0)
{
    return wait_until("$pattern in the log", sub { scalar($self->log_text($offset) =~ $pattern) });
}

sub _log_tail ($self) { return run_ok(['tail', '--lines=30', $self->log_file]) . "\n" }

sub _finish ($self, $failed)
{
    return if !-e $self->log_file;
    my $kept = "$LOG_DIR/" . basename($0, '.pl') . "_$self->{name}.log";
    print {*STDERR} "# The end of $kept:\n", $self->_log_tail =~ s/^/#   /gmr if $failed;
    $self->kill9 if $self->pid && !eval { $self->stop('immediate') };
    make_path($LOG_DIR);
    copy($self->log_file, $kept);
    return;
}

# Leave through END.
use sigtrap qw(die INT TERM HUP);

END
{
    my $failed = $? || ($INC{'Test/Builder.pm'} && !Test::Builder->new->is_passing);
    local $? = 0;
    if ($$ == $OWNER) { $_->_finish($failed) for @clusters }
}

1;
