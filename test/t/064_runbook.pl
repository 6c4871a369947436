# Stages the incident of docs/runbook.md, and types its statements.
use v5.36;

use Test::More;

use Dlq::HttpRig;
use Dlq::Replay qw(wait_for_cases);
use Dlq::Util   qw(slurp);

my $rig = Dlq::HttpRig->new;
my ($node, $pay) = ($rig->node, $rig->pay);

$node->sql(<<~'SQL', vars => { charges => $pay->url('/charges') });
    CREATE TABLE tax_code (code text PRIMARY KEY);
    CREATE TABLE reserved (n integer);
    CREATE TABLE invoice (n integer, tax text REFERENCES tax_code, total integer);
    CREATE FUNCTION reserve(p jsonb) RETURNS void LANGUAGE sql
        AS $$ INSERT INTO public.reserved VALUES ((p ->> 'n')::integer) $$;
    CREATE FUNCTION invoice(p jsonb) RETURNS void LANGUAGE sql AS $$
        INSERT INTO public.invoice VALUES ((p ->> 'n')::integer, p ->> 'tax', (p ->> 'total')::integer)
    $$;
    SELECT dlq_define_queue('orders', max_attempts => 1);
    SELECT dlq_define_step('orders', 'reserve', handler => 'reserve');
    SELECT dlq_define_step('orders', 'capture', url => :'charges', probe_delay => '0',
        probe_url => :'charges' || '?key={effect_key}', match => '{"n": "$.n"}');
    SELECT dlq_define_step('orders', 'invoice', handler => 'invoice');

    CREATE ROLE oncall LOGIN;
    GRANT INSERT ON tax_code TO oncall;
    SELECT dlq_grant('oncall', '{read, correct, replay, approve}', 'orders');
    SQL

sub place_orders ($first, $final, $total)
{
    $node->sql(<<~"SQL");
        SELECT dlq_enqueue('orders', jsonb_build_object('n', n, 'tax', 'DE-7', 'total', $total))
        FROM generate_series($first, $final) n
        SQL
    return wait_for_cases($node, 'orders', $final);
}

place_orders(1,  40, 100);
place_orders(41, 41, q{'1,00'});
$pay->rules({ fault => 'late_error', method => 'POST', times => 3 }, { fault => 'error' });
place_orders(42, 47, 100);
$pay->rules;

my $oncall = $node->session(user => 'oncall');
my $output;
for my $section (split /^## /m, slurp('docs/runbook.md'))
{
    my ($title) = $section =~ /\A(.*)/;
    $node->poll_until('SELECT state FROM dlq.replays', 'finished')     if $title =~ /Prove it/;
    is(scalar $pay->ledger, 44, 'nothing is sent before the approval') if $title =~ /Approve/;
    for my $statements ($section =~ /^```sql\n(.*?)^```/msg)
    {
        my $reply = $oncall->try_sql($statements);
        ok($reply->{ok}, $title) or diag($reply->{err});
        $output = $reply->{out};
    }
}

is($output, "converged|47\n0", 'the cohort is closed');
is_deeply([sort { $a <=> $b } map { $_->{n} } $pay->ledger], [1 .. 47],
    'one charge for each order');
is($node->sql("SELECT count(*), count(DISTINCT n) FROM $_"), '47|47', "one row each in $_")
  for qw(reserved invoice);

done_testing();
