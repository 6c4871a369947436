# Other shapes of work than the targets were tuned on. Rows are as in Bench::Rows.
package Bench::Wide;

use v5.36;

use Dlq::Util qw(slurp);

sub _sized ($name, $bytes, $jobs)
{
    my @work = ($jobs, bytes => $bytes);
    return {
        name   => lc "size$name" =~ s/ //r,
        trials => {
            'dlq_enqueue'         => [Dlq  => enqueue => @work],
            'INSERT … SELECT'     => [Loop => batch   => @work],
            'dlq'                 => [Dlq  => drain   => @work],
            'the loop'            => [Loop => drain   => @work],
            'dlq, defaults'       => [Dlq  => drain   => @work, keep => 1],
            'the loop, archiving' => [Loop => drain   => @work, keep => 1],
        },
        lines => [
            ["enqueue, $name",           rate   => 'dlq_enqueue',   ['INSERT … SELECT']],
            ["drain, $name",             rate   => 'dlq',           ['the loop']],
            ["drain on defaults, $name", rate   => 'dlq, defaults', ['the loop, archiving']],
            ["a runner's memory, $name", memory => 'dlq, defaults', [], 32],
        ],
    };
}

# dlq with some options, against dlq without them.
sub _varied ($name, $title, $options, $target, @functions)
{
    my (%trials, @lines);
    for my $function (@functions)
    {
        my $jobs = $function eq 'replay' ? 30_000 : 200_000;
        $trials{$function} = [Dlq => $function => $jobs, @{$options}];
        $trials{"plain $function"} = [Dlq => $function => $jobs];
        push @lines, ["$function, $title", rate => $function, ["plain $function"], $target];
    }
    return { name => $name, trials => \%trials, lines => \@lines };
}

sub _calls
{
    my @names = slurp('test/bench/sql/calls.sql') =~ /^ +[(]'(dlq[^']+)'/gm;
    return {
        name   => 'calls',
        once   => 1,
        trials => {
            'large' => [Dlq => calls => 1, backlog => 5_000_000, held => 'delayed'],
            'small' => [Dlq => calls => 1, backlog => 1_000,     held => 'delayed'],
        },
        lines => [map { [$_, $_ => 'large', ['small']] } @names],
    };
}

our @ROWS = (
    _sized('100 B', 100,       200_000),
    _sized('10 kB', 10_000,    20_000),
    _sized('1 MB',  1_000_000, 400),
    _varied(steps   => '4 steps',              [steps         => 4],      undef, 'drain'),
    _varied(ordered => '10,000 ordering keys', [ordering_keys => 10_000], 0.3,   'drain'),
    _varied(probed  => 'with a probe',         [probed        => 1],      undef, 'replay'),
    _varied(queues  => '1,000 queues',         [queues        => 1000],   undef, qw(enqueue drain)),
    _varied(
        blocked => '1,000,000 blocked behind a key',
        [backlog => 1_000_000, held => 'blocked'], 0.8, 'drain'
    ),
    _varied(
        delayed => '5,000,000 delayed',
        [backlog => 5_000_000, held => 'delayed'], 0.8, qw(enqueue drain)
    ),
    _calls(),
);

our @LONG_ROWS = (
    {
        name   => 'steady',
        once   => 1,
        trials => { dlq => [Steady => run => 1_200_000] },
        lines  => [
            ["10 minutes at 2,000 jobs/s: dlq's tables half way", half_size => 'dlq', []],
            ['the most in the second half',                       end_size  => 'dlq', []],
            ["a worker's memory at the end",                      memory    => 'dlq', [], 32],
        ],
    },
);

1;
