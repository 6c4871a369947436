# Deciding thousands of cases in one statement, and a reissue that takes two login roles.
use v5.36;
use Test::More;

use Dlq::Cluster;

my ($FEW, $MANY) = (210, 2100);
my $node = Dlq::Cluster->new('main', conf => 'autovacuum = off')->start;

$node->sql(<<~'SQL');
    CREATE FUNCTION check_it(jsonb) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN IF NOT $1 ? 'ok' THEN RAISE 'not ok'; END IF; END $$;
    CREATE FUNCTION pages_read(statement text) RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        plan jsonb;
    BEGIN
        EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) ' || statement INTO plan;
        plan := plan #> '{0,Plan}';
        RETURN (plan ->> 'Shared Hit Blocks')::bigint + (plan ->> 'Shared Read Blocks')::bigint;
    END $$;
    SELECT dlq_define_queue('q', handler => 'check_it');
    VACUUM ANALYZE;
    SQL

sub count ($rows) { return $node->sql("SELECT count(*) FROM $rows") }

# Each call, and rows of which there must then be one for each case.
my @calls = (
    [q{dlq_inspect(job_id)}],
    [q{dlq_mark_fixed(signature, 'deployed')}],
    [q{dlq_hold(job_id, 'wait')},  q{dlq.dead_letters WHERE state = 'held'}],
    [q{dlq_release(job_id, 'go')}, q{dlq.dead_letters WHERE state = 'open'}],
    [
        q{dlq_correct(job_id, 'mend', '{"ok": 1}')},
        q{dlq.cases WHERE payload ? 'ok' AND closed_at IS NULL}
    ],
    [q{dlq_dry_run(job_id)},   q{dlq.dead_letters, dlq_dry_run(job_id) WHERE action = 'run'}],
    [q{dlq_reconcile(job_id)}, q{dlq_reconcile() WHERE verdict = 'incomplete'}],
    [q{dlq_reissue(job_id, 'anew', '{"ok": 1}', key || 'b') WHERE key::integer % 3 = 0}],
    [q{dlq_resolve(job_id, 'leave') WHERE key::integer % 3 = 1}],
    [q{dlq_erase(job_id, 'forget')}],
);

# Pages measure the work, as time would, whatever else the machine is doing.
my %pages;
for my $cases ($FEW, $MANY)
{
    $node->sql(
        "SELECT dlq_enqueue('q', '{}', n::text) FROM generate_series($cases + 1, 2 * $cases) n");
    $node->poll_until('SELECT count(*) FROM dlq.dead_letters', $cases);
    for (@calls)
    {
        my ($call, $afterwards) = @$_;
        my ($name) = $call =~ /^(\w+)/;
        my $statement = 'SELECT ' . $call =~ s/(?= WHERE)|$/ FROM dlq.dead_letters/r;
        $pages{$name}{$cases} = $node->sql("SELECT pages_read(\$\$$statement\$\$)") / $cases;
        is(count($afterwards), $cases, "$name reached each of $cases cases") if $afterwards;
    }
}
cmp_ok($pages{$_}{$MANY}, '<', 2 * $pages{$_}{$FEW}, "$_ is linear") for sort keys %pages;

my $all = $FEW + $MANY;
$node->poll_until(q{SELECT count(*) FROM dlq.jobs WHERE state = 'done' AND key LIKE '%b'},
    $all / 3);
is(
    $node->sql('SELECT verdict, erased, count(*) FROM dlq.cases GROUP BY 1, 2 ORDER BY 1, 2'),
    join("\n", map { "$_|" . $all / 3 } 'no_effect|f', 'resolved|f', 'resolved|t'),
    'they were closed in three ways'
);
is(count('dlq.audit_log WHERE job_id IS NOT NULL'),
    4 * $all, 'with one audit row for each decision');
is(count(q{dlq.audit_log WHERE action = 'mark_fixed'}), 2, 'and for each fix');

subtest 'a reissue with second_approver' => sub {
    my $job = $node->sql(q{SELECT dlq_enqueue('q', '{}')});
    $node->poll_until('SELECT count(*) FROM dlq.dead_letters', 1);
    $node->sql(<<~'SQL');
        CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE cy LOGIN; CREATE ROLE dee LOGIN;
        GRANT bob TO ann;
        SELECT dlq_define_queue('q', second_approver => true);
        SELECT dlq_grant('ann', '{correct,approve}'), dlq_grant('bob', '{approve}'),
               dlq_grant('cy', '{correct}'), dlq_grant('dee', '{correct,approve}');
        SQL
    $node->sql(qq{SELECT dlq_correct('$job', 'x', '{"a": 1}')}, user => 'dee');
    my $reissue = qq{SELECT dlq_reissue('$job', 'anew', '{"ok": 1}', 'new') IS NOT NULL};

    is($node->try_sql($reissue, user => 'bob')->{sqlstate}, '42501', 'an approver cannot ask');
    like($node->try_sql($reissue, user => 'ann')->{err}, qr/not reissued yet/, 'asking warns');
    is($node->sql($reissue, user => 'ann'), 'f', 'asking twice is not enough');
    isnt($node->try_sql("SET ROLE bob; $reissue", user => 'ann')->{out}, 't', 'nor is SET ROLE');
    is($node->try_sql($reissue, user => 'cy')->{sqlstate},  '42501', 'seconding needs the power');
    is($node->try_sql($reissue, user => 'dee')->{sqlstate}, '42501', 'and a role that kept out');
    is($node->try_sql($reissue =~ s/: 1/: 2/r, user => 'bob')->{sqlstate},
        '42501', 'and the same payload');
    is(count('dlq.dead_letters'),           1,         'until then the case is open');
    is($node->sql($reissue, user => 'bob'), 't',       'a second login role makes it happen');
    is($node->sql(<<~"SQL"),                'bob|ann', 'and both are on record');
        SELECT actor, detail ->> 'requested_by' FROM dlq.audit_log WHERE job_id = '$job' AND action = 'reissue'
        SQL
};

done_testing();
