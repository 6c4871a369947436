# Deciding thousands of cases in one statement, and a reissue that takes two login roles.
use v5.36;
use Test::More;

use Dlq::Cluster;

my $CASES = 3000;
my $node  = Dlq::Cluster->new('main')->start;

$node->sql(<<~"SQL");
    CREATE FUNCTION check_it(jsonb) RETURNS void LANGUAGE plpgsql AS \$\$
        BEGIN IF NOT \$1 ? 'ok' THEN RAISE 'not ok'; END IF; END \$\$;
    SELECT dlq_define_queue('q', handler => 'check_it');
    SELECT count(dlq_enqueue('q', jsonb_build_object('n', n), n::text)) FROM generate_series(1, $CASES) n;
    SQL
$node->poll_until('SELECT count(*) FROM dlq.dead_letters', $CASES);

sub over_all ($call, $where = 'true')
{
    return $node->sql("SELECT count(*) FROM (SELECT $call FROM dlq.dead_letters WHERE $where OFFSET 0) c");
}

sub count ($rows) { return $node->sql("SELECT count(*) FROM $rows") }

over_all(q{dlq_hold(job_id, 'wait')});
is(count(q{dlq.dead_letters WHERE state = 'held'}), $CASES, 'all are held');
over_all(q{dlq_release(job_id, 'go')});
is(over_all(q{dlq_correct(job_id, 'mend', '{"ok": 1}')}), $CASES, 'corrected, each once');
is(count(q{dlq.dead_letters, dlq_dry_run(job_id) WHERE action = 'run'}), $CASES, 'tried');
is(count(q{dlq_reconcile() WHERE verdict = 'incomplete'}),               $CASES, 'reconciled');
over_all(q{dlq_reissue(job_id, 'anew', '{"ok": 1}', key || 'b')}, 'key::integer % 3 = 0');
over_all(q{dlq_resolve(job_id, 'leave')},                         'key::integer % 3 = 1');
over_all(q{dlq_erase(job_id, 'forget')});
$node->poll_until(q{SELECT count(*) FROM dlq.jobs WHERE state = 'done' AND key LIKE '%b'}, $CASES / 3);
is(
    $node->sql('SELECT verdict, erased, count(*) FROM dlq.cases GROUP BY 1, 2 ORDER BY 1, 2'),
    join("\n", map { "$_|" . $CASES / 3 } 'no_effect|f', 'resolved|f', 'resolved|t'),
    'and closed in three ways'
);
is(count('dlq.audit_log WHERE job_id IS NOT NULL'), 4 * $CASES, 'with one audit row for each decision');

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
    is($node->sql($reissue,                 user => 'ann'), 'f', 'asking twice is not enough');
    isnt($node->try_sql("SET ROLE bob; $reissue", user => 'ann')->{out}, 't', 'nor is SET ROLE');
    is($node->try_sql($reissue, user => 'cy')->{sqlstate},  '42501', 'seconding needs the power');
    is($node->try_sql($reissue, user => 'dee')->{sqlstate}, '42501', 'and a role that kept out');
    is($node->try_sql($reissue =~ s/: 1/: 2/r, user => 'bob')->{sqlstate}, '42501', 'and the same payload');
    is(count('dlq.dead_letters'),           1,   'until then the case is open');
    is($node->sql($reissue, user => 'bob'), 't', 'a second login role makes it happen');
    is($node->sql(<<~"SQL"), 'bob|ann', 'and both are on record');
        SELECT actor, detail ->> 'requested_by' FROM dlq.audit_log WHERE job_id = '$job' AND action = 'reissue'
        SQL
};

done_testing();
