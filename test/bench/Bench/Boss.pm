# pg-boss, through boss.js.
package Bench::Boss;

use v5.36;

use Dlq::Util qw(run_ok);

sub _node ($t, $command)
{
    return run_ok(['node', 'test/bench/boss.js', $command], env => { $t->env });
}

sub quarantine ($t)
{
    _node($t, 'fill');
    return $t->measure(sub { _node($t, 'fail') })
      ->expect(q{SELECT count(*) FROM pgboss.job WHERE name = 'dead'});
}

sub replay ($t)
{
    return quarantine($t)->measure(sub { _node($t, 'redrive') })
      ->expect_handled->expect(q{SELECT count(*) FROM pgboss.job WHERE state = 'completed'});
}

1;
