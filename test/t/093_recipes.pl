# docs/recipes.md runs, and the services at the other end get what it says they do.
use v5.36;

use JSON::PP qw(decode_json encode_json);
use Test::More;

use Dlq::Cluster;
use Dlq::Manual qw(run_page);
use Dlq::PaymentService;
use Dlq::Util qw(run_ok slurp);

my $page = 'docs/recipes.md';
my $node = Dlq::Cluster->new('main', conf => q{dlq.allowed_networks = '127.0.0.1'})->start;
my $mock = Dlq::PaymentService->start;
run_page($page, node => $node, mock => $mock) or die "$page does not run\n";

sub posts ($path)
{
    return grep { $_->{method} eq 'POST' && $_->{target} eq $path } $mock->requests;
}

is_deeply([map { "$_->{id} $_->{amount} $_->{customer}" } $mock->ledger('charges')],
    ['ch_1 2500 cus_7'], 'one charge, and none from the test that rolled back');
is_deeply([map { $_->{charge} } $mock->ledger('refunds')], ['ch_1'], 'it is refunded once');
is((posts('/v1/refunds'))[0]{headers}{authorization}, 'Bearer sk_test_123', 'with the API key');

my $job = $node->sql(q{SELECT dlq_enqueue('orders', '{"amount": 5, "customer": "cus_8"}')});
$node->poll_until("SELECT state FROM dlq.jobs WHERE job_id = '$job'", 'done');
is($node->sql("SELECT verdict FROM dlq_reconcile('$job')"), 'converged',
    'the probe finds a charge');

my ($secret) = slurp($page) =~ /'(whsec_\S+)'/;
my @hooks = map { +{ %{$_}, secret => $secret } } posts('/hooks');
is(run_ok([qw(node test/lib/webhooks/verify.mjs)], in => encode_json(\@hooks)),
    'valid', 'the reference library accepts the webhook');

my @messages = map { decode_json($_->{body}) } posts('/services/T000/B000/XXXX');
is(scalar @messages, 1, 'three failures post one message');
like($messages[0]{text}, qr/imports.*division by zero.*data team/, 'with the cause and the team');

is_deeply(
    [map { "$_->{op} " . ($_->{new}{price} // 'none') } $mock->ledger('changes')],
    ['INSERT 10', 'UPDATE 12', 'DELETE none'],
    'row changes arrive in order'
);

$node->pgbench(q{SELECT post_transfer('acme', 'k2', '{"amount": 7}')},
    '--client=8', '--transactions=3');
is($node->sql('SELECT count(*) FROM transfers WHERE amount = 7'), 1, 'racing requests write once');

done_testing();
