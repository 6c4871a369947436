# What is measured, and the targets.
package Bench::Rows;

use v5.36;

# A row has trials, and the lines of the report that compare them.
#   trials: NAME => [module, function, jobs, options]
#   lines:  [title, figure, dlq's trial, the trials whose best it is set against, target]
# A line with no trials to set against has a ceiling for a target. A row marked "once" is long,
# and not repeated.
sub _pull ($batch, $jobs)
{
    my $title = "pull, 4 clients, $batch a claim";
    return {
        name   => "pull$batch",
        trials => {
            'dlq'                  => [Dlq  => pull => $jobs, batch => $batch],
            'the loop'             => [Loop => pull => $jobs, batch => $batch],
            'the loop, one commit' => [Loop => pull => $jobs, batch => $batch, merged => 1],
        },
        lines => [
            [$title, rate => 'dlq', ['the loop'], 2],
            [$title, rate => 'dlq', ['the loop, one commit']],
        ],
    };
}

our @ROWS = (
    {
        name   => 'enqueue',
        trials => { dlq => [Dlq => enqueue => 200_000], PgQ => [Pgq => enqueue => 100_000] },
        lines  => [['`dlq_enqueue`, many in a transaction', rate => 'dlq', ['PgQ'], 3]],
    },
    {
        name   => 'batch',
        trials => {
            'dlq'             => [Dlq      => batch => 200_000],
            'INSERT … SELECT' => [Loop     => batch => 200_000],
            'graphile'        => [Graphile => batch => 50_000],
        },
        lines => [
            ['`dlq_enqueue_batch`', rate => 'dlq', ['INSERT … SELECT'], 1.25],
            ['`dlq_enqueue_batch`', rate => 'dlq', ['graphile']],
        ],
    },
    {
        name   => 'keys',
        trials => {
            'dlq'               => [Dlq      => enqueue => 50_000, keys => 1],
            'dlq, batch'        => [Dlq      => batch   => 50_000, keys => 1],
            'graphile add_job'  => [Graphile => enqueue => 800],
            'graphile add_jobs' => [Graphile => batch   => 50_000, keys => 1],
        },
        lines => [
            ['`dlq_enqueue` with keys',       rate => 'dlq',        ['graphile add_job'],  2],
            ['`dlq_enqueue_batch` with keys', rate => 'dlq, batch', ['graphile add_jobs'], 2],
        ],
    },
    {
        name   => 'once',
        trials => { dlq => [Dlq => once => 100_000], 'ON CONFLICT' => [Loop => once => 100_000] },
        lines  => [['`dlq_once`', rate => 'dlq', ['ON CONFLICT'], 1]],
    },
    {
        name   => 'single',
        trials => {
            dlq    => [Dlq  => single => 20_000],
            INSERT => [Loop => single => 20_000],
            PgQ    => [Pgq  => single => 20_000],
        },
        lines => [
            ['enqueue, one a transaction, 4 clients', rate => 'dlq', ['INSERT'], 0.95],
            ['enqueue, one a transaction, 4 clients', rate => 'dlq', ['PgQ']],
        ],
    },
    {
        name   => 'drain',
        trials => {
            'dlq'      => [Dlq  => drain => 200_000],
            'the loop' => [Loop => drain => 200_000],
            'PgQ'      => [Pgq  => drain => 200_000],
        },
        lines => [
            ['drain SQL steps, completed jobs dropped', rate   => 'dlq', ['the loop', 'PgQ'], 2],
            ["a runner's private memory",               memory => 'dlq', [],                  32],
        ],
    },
    {
        name   => 'keep',
        trials => {
            'dlq'                 => [Dlq  => drain => 200_000, keep => 1],
            'the loop, archiving' => [Loop => drain => 200_000, keep => 1],
        },
        lines => [['drain on default settings', rate => 'dlq', ['the loop, archiving'], 2]],
    },
    {
        name   => 'snapshot',
        trials => {
            'dlq'              => [Dlq  => drain => 50_000, rounds => 3, snapshot => 1],
            'dlq, no snapshot' => [Dlq  => drain => 50_000, rounds => 3],
            'the loop'         => [Loop => drain => 50_000, rounds => 3, snapshot => 1],
            'PgQ'              => [Pgq  => drain => 50_000, rounds => 3, snapshot => 1],
        },
        lines => [
            ['drain under an old snapshot', rate => 'dlq', ['dlq, no snapshot'], 0.9],
            ['drain under an old snapshot', rate => 'dlq', ['the loop', 'PgQ']],
        ],
    },
    {
        name   => 'latency',
        trials => { dlq => [Dlq => latency => 400], graphile => [Graphile => latency => 400] },
        lines  => [
            ['commit to handler start, p50', p50 => 'dlq', ['graphile'], 2],
            ['commit to handler start, p99', p99 => 'dlq', ['graphile'], 2],
        ],
    },
    _pull(1,   8_000),
    _pull(100, 100_000),
    {
        name   => 'http',
        trials => {
            'dlq'          => [Dlq      => http => 40_000, in_flight => 128],
            'graphile'     => [Graphile => http => 40_000, in_flight => 128],
            'bare libcurl' => [Curl     => http => 40_000, in_flight => 128],
        },
        lines => [
            ['HTTP, 128 in flight', rate => 'dlq', ['graphile'],     2],
            ['HTTP, 128 in flight', rate => 'dlq', ['bare libcurl'], 0.5],
        ],
    },
    {
        name   => 'flood',
        once   => 1,
        trials => { dlq => [Dlq => http => 2_000, in_flight => 1000, path => '/large'] },
        lines  => [
            ['replies of 1 MiB: calls in flight', in_flight => 'dlq', []],
            ["replies of 1 MiB: the dispatcher's memory", memory => 'dlq', [], 128],
        ],
    },
    {
        name   => 'quarantine',
        trials =>
          { dlq => [Dlq => quarantine => 30_000], 'pg-boss' => [Boss => quarantine => 30_000] },
        lines => [['into quarantine', rate => 'dlq', ['pg-boss'], 3]],
    },
    {
        name   => 'replay',
        trials => { dlq => [Dlq => replay => 30_000], 'pg-boss' => [Boss => replay => 30_000] },
        lines  => [['replay to a closed case', rate => 'dlq', ['pg-boss'], 3]],
    },
    {
        name   => 'live',
        trials =>
          { dlq => [Dlq => live => 100_000], 'dlq, no replay' => [Dlq => drain => 100_000] },
        lines => [['live jobs during a replay', rate => 'dlq', ['dlq, no replay'], 0.8]],
    },
    {
        name   => 'plan',
        once   => 1,
        trials => { dlq => [Dlq => plan => 1_000_000], 'dlq, a tenth' => [Dlq => plan => 100_000] },
        lines  => [
            ['planning a large replay', rate   => 'dlq', ['dlq, a tenth'], 0.8],
            ["the planner's memory",    memory => 'dlq', [],               256],
        ],
    },
);

1;
