# Without shared_preload_libraries, CREATE EXTENSION fails with the commands that mend it.
use v5.36;
use Test::More;
use Dlq::Work;

my $node = Dlq::Work->new(
    'main',
    conf      => q{shared_preload_libraries = '$libdir/plpgsql'},
    extension => 0
)->start;

my $refusal = $node->try_sql('CREATE EXTENSION dlq');
is($refusal->{sqlstate},                                 '55000', 'CREATE EXTENSION is refused');
is($node->sql(q{SELECT to_regnamespace('dlq') IS NULL}), 't',     'and leaves nothing');

my ($command) = $refusal->{err} =~ /HINT: .*(ALTER SYSTEM [^;]*;).*restart/;
$node->sql($command);
is(
    $node->restart->sql('SHOW shared_preload_libraries'),
    '"$libdir/plpgsql", dlq',
    'the hint keeps the other libraries'
);
$node->set_up->enqueue(1)->wrote_once(1, 'and then a job runs');

$node->sql('ALTER SYSTEM RESET shared_preload_libraries');
is($node->restart->try_sql(q{SELECT dlq_enqueue('work', '1')})->{sqlstate},
    '55000', 'a call is refused too once the library is taken out');
done_testing();
