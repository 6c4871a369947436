# One measurement of one contender, in a database of its own.
package Bench::Trial;

use v5.36;

use Carp qw(croak);

use Dlq::Util qw(slurp);

my $DB = 'trial';

# The figures, by name, are in {figure} once a contender has run. Options are in {option}.
sub new ($class, $node, %option)
{
    $node->sql(<<~"SQL");
        DROP DATABASE IF EXISTS $DB WITH (FORCE);
        CREATE DATABASE $DB;
        ALTER DATABASE $DB SET bench.jobs = $option{jobs};
        CHECKPOINT;
        SQL
    my $self = bless { node => $node, option => \%option, figure => {} }, $class;
    $self->load('work');
    return $option{bytes} ? $self->load('sized', bytes => $option{bytes}) : $self;
}

sub jobs    ($self)              { return $self->{option}{jobs} }
sub option  ($self, $key)        { return $self->{option}{$key} }
sub session ($self)              { return $self->{node}->session(db => $DB) }
sub sql     ($self, $sql, %vars) { return $self->{node}->sql($sql, db => $DB, vars => \%vars) }
sub env     ($self)              { return ($self->{node}->env, PGDATABASE => $DB) }

sub load ($self, $name, %vars)
{
    $self->sql(slurp("test/bench/sql/$name.sql"), %vars);
    return $self;
}

# Makes the table "source" of these columns of the input, uncompressed, as a client would send it.
sub stage ($self, $columns)
{
    $self->sql(<<~"SQL");
        CREATE TABLE source AS SELECT $columns FROM input WITH NO DATA;
        ALTER TABLE source ALTER payload SET STORAGE EXTERNAL;
        INSERT INTO source SELECT $columns FROM input;
        SQL
    return $self;
}

sub record ($self, %figures)
{
    @{ $self->{figure} }{ keys %figures } = values %figures;
    return $self;
}

sub expect ($self, $sql, $expected = $self->jobs)
{
    my $actual = $self->sql($sql);
    croak "the work was not done: $sql gives $actual, not $expected" if $actual ne $expected;
    return $self;
}

# The handler ran once for each step of the jobs 1 to $count.
sub expect_handled ($self, $count = $self->jobs)
{
    my $calls = $count * ($self->option('steps') // 1);
    return $self->expect('SELECT count(*), count(DISTINCT n), max(n) FROM sink',
        "$calls|$count|$count");
}

sub _bytes ($self)
{
    return split /[|]/, $self->sql(<<~'SQL');
        SELECT pg_current_wal_insert_lsn() - '0/0', pg_database_size(current_database())
        SQL
}

# Records the rate and the bytes for one job of some code, which returns the seconds it took.
sub measure ($self, $code)
{
    # Statistics that call a table empty would spoil the plans of whoever is about to fill it.
    $self->sql(<<~'SQL');
        SELECT 'VACUUM ANALYZE ' || relid::regclass FROM pg_stat_user_tables
        WHERE pg_relation_size(relid) > 0 \gexec
        SQL
    my @before  = $self->_bytes;
    my $seconds = $code->();
    my @after   = $self->_bytes;
    return $self->record(
        rate => $self->jobs / $seconds,
        wal  => ($after[0] - $before[0]) / $self->jobs,
        disk => ($after[1] - $before[1]) / $self->jobs
    );
}

# Times statements, with their commit, on the server's clock.
sub time_sql ($self, $sql)
{
    my $script = "SELECT seconds() AS start \\gset\n$sql;\nSELECT seconds() - :start";
    return $self->measure(sub { (split /\n/, $self->sql($script))[-1] });
}

# Times what a statement sets off in the background; see await() in work.sql.
sub time_background ($self, $sql, %await)
{
    return $self->measure(
        sub {
            my $out = $self->sql(<<~"SQL", %await);
                SELECT seconds() AS start \\gset
                $sql;
                CALL await(:'near', :'done', :'process', NULL, NULL) \\gset
                SELECT :ended - :start, :'peak_mb';
                SQL
            my ($seconds, $memory) = split /[|]/, (split /\n/, $out)[-1];
            $self->record(memory => $memory) if $memory;
            return $seconds;
        }
    );
}

sub pgbench ($self, $script, @arguments)
{
    return $self->{node}->pgbench($script, '--protocol=prepared', @arguments, $DB);
}

# Times four clients that each run a script, which deals with $batch jobs, until all are done.
sub time_clients ($self, $script, $batch = 1, @arguments)
{
    my $each = $self->jobs / $batch / 4;
    return $self->measure(
        sub {
            my $report =
              $self->pgbench($script, qw(--client=4 --jobs=2), "--transactions=$each", @arguments);
            my ($tps) = $report =~ /^tps = ([\d.]+)/m or croak $report;
            return 4 * $each / $tps;
        }
    );
}

# A payload to write into a client's script.
sub payload_literal ($self) { return $self->sql('SELECT quote_literal(payload(1))') }

# Drains a backlog that $fill->(first, last) loads and $drain->() measures. With the option
# "rounds" the last one counts; with "snapshot" an old one is held through them all.
sub drain_rounds ($self, $fill, $drain)
{
    my $holder = $self->session;
    $holder->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1') if $self->option('snapshot');
    my $rounds = $self->option('rounds') // 1;
    for my $round (1 .. $rounds)
    {
        $drain->($fill->(($round - 1) * $self->jobs + 1, $round * $self->jobs));
    }
    $holder->quit;
    return $self->expect_handled($rounds * $self->jobs);
}

# Sends jobs to an idle consumer, each stamped just before its commit. %s in $call is the payload.
sub send_singly ($self, $call)
{
    my $statement = sprintf $call, q{jsonb_build_object('sent', seconds())};
    $self->pgbench("$statement;\n\\sleep 5 ms\n", '--transactions=' . $self->jobs);
    return $self;
}

# The first tenth is the consumer's warm-up.
sub record_delays ($self, @ms)
{
    croak 'the work was not done: ', scalar @ms, ' jobs ran' if @ms != $self->jobs;
    my @sorted = sort { $a <=> $b } @ms[@ms / 10 .. $#ms];
    return $self->record(p50 => $sorted[0.5 * @sorted], p99 => $sorted[0.99 * @sorted]);
}

1;
