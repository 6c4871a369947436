# Dumps and template clones come up whole and paused, and repeat nothing once resumed.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::Copies qw(contents doubled effects fill jobs settle_down);
use Dlq::PaymentService;

my $pay  = Dlq::PaymentService->start;
my $node = Dlq::Cluster->new('main', conf => "dlq.allowed_networks = '127.0.0.1/32'")->start;
my $dir  = $node->dir;
my @shop = (db => 'shop');

$node->configure('dlq.enabled' => 'off');
$node->sql('CREATE DATABASE shop');
$node->sql('CREATE EXTENSION dlq', @shop);
fill($node, $pay, @shop);

my $contents = contents($node, @shop);
my $jobs     = jobs($node, @shop);
my %states   = reverse %{$jobs};
is(
    join(q{ }, sort keys %states),
    'blocked cancelled done quarantined ready retrying running scheduled',
    'the original has jobs in every state'
);

$node->client_command(qw(pg_dump shop --file), "$dir/plain.sql");
$node->sql('CREATE ROLE backup LOGIN IN ROLE pg_read_all_data');
$node->client_command(qw(pg_dump shop --username=backup --schema=public --extension=dlq),
    qw(--format=directory --jobs=2 --file), "$dir/parts");
$node->sql('CREATE DATABASE clone TEMPLATE shop');

# The original goes on, and sends what the copies believe to be waiting.
$node->configure('dlq.enabled' => 'on');
settle_down($node, @shop);
is(scalar $pay->ledger, 1, 'the original charges');

my $oid = $node->sql(q{SELECT oid FROM pg_database WHERE datname = 'shop'});
$node->sql("DROP DATABASE shop; CREATE DATABASE shop OID $oid; CREATE DATABASE parallel");
$node->client_command(qw(psql --no-psqlrc --set=ON_ERROR_STOP=1 shop --file), "$dir/plain.sql");
$node->client_command(qw(pg_restore --exit-on-error --clean --if-exists --jobs=4 --dbname=parallel),
    "$dir/parts");

# A restart has the workers visit every database. A queue made in a copy shows that they did.
my $requests = $pay->stats->{requests};
my @copies   = qw(shop parallel clone);
is(contents($node, db => $_), $contents, "$_ has every row and sequence") for @copies;
$node->restart;
for my $db (@copies)
{
    $node->sql(<<~'SQL', db => $db);
        SELECT dlq_define_queue('native', owner => 'app', handler => 'note');
        SELECT dlq_enqueue('native', '{}');
        SQL
    $node->poll_until('SELECT count(*) FROM written', '2', db => $db);
    is_deeply(jobs($node, db => $db), $jobs, "$db leaves the copied jobs alone");
    is(
        $node->sql(
            'SELECT count(*), min(pause_reason) FROM dlq.queues WHERE paused', db => $db
        ),
        '4|this database is a copy',
        "$db is paused"
    );
    is($node->sql(q{SELECT count(*) FROM dlq_claim('mail')}, db => $db), 0, 'and gives no job');
}
is($pay->stats->{requests}, $requests, 'no copy has sent anything');
is($node->sql('SELECT queue FROM dlq.queues', @shop, user => 'auditor'),
    'orders', 'powers are restored');
is($node->try_sql('TABLE dlq.secret', @shop, user => 'app')->{sqlstate},
    '42501', 'and the tables are still private');
is($node->try_sql(q{SELECT dlq_enqueue('books', '[]', key => 'done')}, @shop)->{sqlstate},
    'DQ409', 'so are keys');
like($node->sql(q{SELECT hint FROM dlq_health() WHERE name = 'paused_queues'}, @shop),
    qr/dlq_resume\('mail'\)/, 'health says what to do');

for my $db (qw(shop clone))
{
    my @db = (db => $db);
    $node->sql(q{SELECT dlq_enqueue('mail', '{}', key => 'new')}, @db);
    my $resume = $node->try_sql('SELECT dlq_resume(queue) FROM dlq.queues', @db);
    like($resume->{err}, qr/steps of queue "mail"\n.*unknown effect: 3[.]/, "$db: resuming warns");
    is(effects($node, $_, @db),    'main:unknown', "job $_ is in doubt") for qw(unsent behind);
    is(jobs($node, @db)->{unsent}, 'quarantined',  'and with no probe, becomes a case at once');
    unlike(effects($node, $_, @db), qr/unknown/, "job $_ was not due") for qw(later retrying);
    is($node->sql(q{SELECT key FROM dlq_claim('mail', 10)}, @db),
        'new', 'only the job enqueued in the copy is handed out');

    settle_down($node, @db);
    is(
        effects($node, 'order', @db),
        'capture:done invoice:done reserve:done',
        'the probe finds the charge, and the rest runs'
    );
    is(jobs($node, @db)->{hook}, 'done', 'an idempotent step is simply sent again');
    is(
        $node->sql(
            q{SELECT string_agg(key, ' ' ORDER BY id) FROM written WHERE key ~ 'first|second'}, @db
        ),
        'first second',
        'ordered jobs run in order'
    );
}
is_deeply([doubled($pay)], [], 'nothing was charged twice');

$node->sql(q{SELECT dlq_resume('mail', lossless => true)}, db => 'parallel');
is($node->sql(q{SELECT key FROM dlq_claim('mail', 10)}, db => 'parallel'),
    'unsent', 'lossless puts nothing in doubt');
is($node->sql('SELECT count(*) FROM dlq.queues WHERE paused', db => 'parallel'),
    3, 'each queue is resumed by itself');

$node->sql(q{SELECT dlq_enqueue('mail', '{}', key => 'after')}, @shop);
$node->kill9->start;
$node->sql(q{ALTER DATABASE shop RENAME TO store});
$node->sql(q{SELECT dlq_pause('mail'), dlq_resume('mail')}, db => 'store');
is($node->sql(q{SELECT key FROM dlq_claim('mail', 10)}, db => 'store'),
    'after', 'a crash, a new name and a second resume make no copy');

done_testing();
