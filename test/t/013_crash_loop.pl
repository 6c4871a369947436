# A job that crashes the server is given up, although each crash takes back the commit that made it
# due.
use v5.36;
use Test::More;
use Dlq::Util qw(wait_until);
use Dlq::Work;

my $MOST_CRASHES = 8;
my $FATAL = q{DO $$ BEGIN RAISE WARNING 'kill %', pg_backend_pid(); PERFORM pg_sleep(1000); END $$};
my $node  = Dlq::Work->new->start->set_up;
my %killed;

# Nothing writes WAL out behind the runner's back, once the first job has slept through the start.
$node->append_conf("wal_writer_delay = 10s\nbgwriter_delay = 10s\nautovacuum = off");
$node->restart;

$node->sql(<<~'SQL', vars => { fatal => $FATAL });
    SELECT dlq_enqueue('work', jsonb_build_object('n', 1, 'sql',
        format('SELECT pg_sleep(0.3), dlq_enqueue(%L, %L)', 'work',
               jsonb_build_object('n', 2, 'sql', :'fatal'))))
    SQL
wait_until(
    'the job to be given up',
    sub {
        kill 'KILL', grep { !$killed{$_}++ } $node->log_text =~ /WARNING:  kill (\d+)/g;
        return keys %killed > $MOST_CRASHES
          || $node->try_sql('SELECT count(*) FROM dlq.dead_letters')->{out} eq '1';
    }
);
cmp_ok(scalar keys %killed, '<=', $MOST_CRASHES, 'the crashes end');
$node->wrote_once(1, 'the job that enqueued it wrote once');
is($node->failures, '2 crash, 2 crash, 2 crash', 'it alone is charged');
done_testing();
