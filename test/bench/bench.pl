# Runs dlq and its peers in turn on one cluster, and prints the medians as Markdown.
# ONLY names rows, or "wide" for all of Bench::Wide's, and may name contenders too (dlq, loop, pgq, graphile, boss, curl).
use v5.36;

use List::Util qw(any uniq);
use POSIX      qw(ceil);

use Bench::Boss;
use Bench::Curl;
use Bench::Dlq;
use Bench::Graphile;
use Bench::Loop;
use Bench::Pgq;
use Bench::Report;
use Bench::Rows;
use Bench::Steady;
use Bench::Trial;
use Bench::Wide;
use Dlq::Cluster;
use Dlq::Util qw(run_ok);

my $SCALE  = $ENV{SCALE}  || 1;
my $ROUNDS = $ENV{ROUNDS} || 3;
my %ONLY   = map { lc() => 1 } split q{ }, $ENV{ONLY} // q{};

die "SCALE and ROUNDS are positive numbers.\n"
  if $SCALE !~ /^\d*\.?\d+$/ || $ROUNDS !~ /^[1-9]\d*$/;

my @all_rows  = (@Bench::Rows::ROWS, @Bench::Wide::ROWS, @Bench::Wide::LONG_ROWS);
my @row_names = map { $_->{name} } @all_rows;
if (delete $ONLY{wide}) { $ONLY{ $_->{name} } = 1 for @Bench::Wide::ROWS }
my @contenders =
  sort { $a cmp $b } uniq map { lc $_->[0] } map { values %{ $_->{trials} } } @all_rows;
for my $name (keys %ONLY)
{
    next if any { $_ eq $name } @row_names, @contenders;
    die "Nothing is named $name. Rows: @row_names. Contenders: @contenders.\n";
}

sub is_chosen ($name, @its_kind)
{
    return $ONLY{ lc $name } || !any { $ONLY{$_} } @its_kind;
}

my $node = Dlq::Cluster->new('bench', extension => 0, conf => <<~'CONF')->start;
    fsync = on
    shared_buffers = 1GB
    min_wal_size = 2GB
    max_wal_size = 8GB
    checkpoint_timeout = 1h
    jit = off
    dlq.max_workers = 1
    dlq.allowed_networks = '127.0.0.0/8'
    CONF

sub run_trial ($module, $function, $jobs, %option)
{
    $option{backlog} &&= 5 * ceil($option{backlog} * $SCALE / 5);

    # A multiple of 400 divides among four clients that take 100 at a time.
    my $trial = Bench::Trial->new($node, %option, jobs => 400 * ceil($jobs * $SCALE / 400));
    "Bench::$module"->can($function)->($trial);
    return $trial->{figure};
}

# Otherwise the first contender would pay for making WAL files and touching shared memory.
$node->sql(<<~'SQL');
    CREATE TABLE warm (filler text);
    ALTER TABLE warm ALTER filler SET STORAGE PLAIN;
    INSERT INTO warm SELECT repeat('x', 8000) FROM generate_series(1, 50000);
    DROP TABLE warm;
    SQL

my (%results, $failed);

sub run_row ($row, $round)
{
    for my $name (sort keys %{ $row->{trials} })
    {
        my $spec = $row->{trials}{$name};
        next if !is_chosen($spec->[0], @contenders);
        my $start   = time;
        my $figures = eval { run_trial(@{$spec}) };
        die $@ if $@ =~ /^Caught a SIG/;
        $failed ||= !$figures;
        my $summary =
          $figures
          ? join q{ }, map { sprintf '%s=%.6g', $_, $figures->{$_} } sort keys %{$figures}
          : "FAILED: $@";
        printf {*STDERR} "%s %d, %s (%d s): %s\n", $row->{name}, $round, $name, time - $start,
          $summary;
        push @{ $results{ $row->{name} }{$name}{$_} }, $figures->{$_} for keys %{ $figures // {} };
    }
    return;
}

my @rows = grep { $ONLY{ $_->{name} } } @all_rows;
@rows = @Bench::Rows::ROWS if !@rows;
for my $row (@rows)
{
    run_row($row, $_) for 1 .. ($row->{once} ? 1 : $ROUNDS);
}

printf "\nPostgreSQL %s, %d cores, fsync on, scale %s, medians of %d.\n\n",
  $node->sql('SHOW server_version'), run_ok(['nproc']), $SCALE, $ROUNDS;
say Bench::Report::targets(\@rows, \%results);
say "Bytes are those added in the timed part, the handler's own row included.\n";
print Bench::Report::costs(\@rows, \%results);
exit($failed ? 1 : 0);
