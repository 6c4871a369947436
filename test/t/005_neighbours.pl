# Jobs share transactions and subtransactions, yet none sees or suffers from its neighbours.
use v5.36;
use Test::More;
use Dlq::Work;

my $node = Dlq::Work->new('main', conf => 'dlq.max_workers = 1')->start->set_up;
$node->sql(<<~'SQL');
    CREATE ROLE helper;
    GRANT helper TO app;
    SET ROLE app;
    CREATE TABLE parent (id integer PRIMARY KEY);
    CREATE TABLE child (id integer REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
    CREATE TABLE strict_child (id integer REFERENCES parent DEFERRABLE);
    CREATE TABLE stamp (at timestamptz PRIMARY KEY);
    CREATE TABLE watched (statement text);
    CREATE FUNCTION run_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE NEW.statement; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER later AFTER INSERT ON watched INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION run_it();
    CREATE FUNCTION insist(boolean) RETURNS void LANGUAGE plpgsql AS $$ BEGIN ASSERT $1; END $$;
    CREATE FUNCTION open_cursor() RETURNS void LANGUAGE plpgsql AS $$
        DECLARE c refcursor := 'left_open'; BEGIN OPEN c FOR SELECT 1; END $$;
    CREATE FUNCTION take_lock() RETURNS void LANGUAGE plpgsql AS $$
        DECLARE got boolean; BEGIN got := pg_try_advisory_lock(7); END $$;
    SQL

# Enough plain jobs for the runner to share as much as it will, then 20 pairs of these statements.
my $WARM = 400;
my $ALL  = $WARM + 40;

sub alternate ($first, $second)
{
    return $node->enqueue(
        $ALL,
        "CASE WHEN n > $WARM THEN format(CASE n % 2 WHEN 1 THEN :'first' ELSE :'second' END, n) END",
        vars => { first => $first, second => $second }
    );
}

sub unharmed ($name, $first, $second = $first)
{
    alternate($first, $second)->wrote_once($ALL, "$name: all wrote once");
    return is($node->failures, q{}, "$name: none failed");
}

# Every first statement fails with $error, and no other job does.
sub contained ($name, $first, $second, $error)
{
    alternate($first, $second)->wrote_once($ALL - 20, "$name: the others wrote once");
    my $blamed = join ', ', map { "$_ $error" } grep { $_ % 2 } $WARM + 1 .. $ALL;
    return is($node->failures, $blamed, "$name: only the guilty are charged");
}

alternate('SELECT', 'SELECT')->drain;
cmp_ok($node->sql('SELECT count(DISTINCT xmin::text) FROM done'),
    '<', $ALL, 'jobs do share subtransactions');
cmp_ok(
    $node->sql('SELECT count(DISTINCT xmin::text) FROM done GROUP BY xact ORDER BY 1 DESC LIMIT 1'),
    '<=', 64, 'and never overflow the cache of their ids'
);
$node->wrote_once($ALL, 'and each wrote once');

unharmed(
    'settings',
    q{SET search_path = ''; SET LOCAL work_mem = '1GB'; SELECT set_config('app.tenant', 'x', false)},
    q{SELECT insist(current_setting('work_mem') = '4MB' AND current_setting('app.tenant', true) = '')}
);
unharmed('read-only mode', 'SET TRANSACTION READ ONLY', 'SELECT');
unharmed('a role',         'SET ROLE helper',           q{SELECT insist(current_user = 'app')});
unharmed('temporary tables',
    'CREATE TEMP TABLE a (n integer) ON COMMIT DROP; CREATE TEMP TABLE b (n integer)');
unharmed('a table that hides another', 'CREATE TEMP TABLE done (n integer)', 'SELECT');
unharmed('prepared statements',        'PREPARE p AS SELECT 1');
unharmed('cursors', 'SELECT open_cursor()', 'DECLARE held CURSOR WITH HOLD FOR SELECT 1');
unharmed(
    'advisory locks',
    'SELECT take_lock()',
    q{SELECT insist(count(*) = 0) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7}
);
unharmed('a full lock table',
    'SELECT count(pg_advisory_xact_lock(%s, i)) FROM generate_series(1, 6000) i');
unharmed(
    'SET CONSTRAINTS',
    'SET CONSTRAINTS ALL IMMEDIATE',
    'INSERT INTO child VALUES (%1$s); INSERT INTO parent VALUES (%1$s)'
);
unharmed('a unique now()', 'INSERT INTO stamp VALUES (now())');
unharmed(
    'many subtransactions',
    q{DO 'BEGIN FOR i IN 1..25 LOOP BEGIN INSERT INTO child VALUES (NULL); EXCEPTION WHEN OTHERS THEN END; END LOOP; END'}
);

contained('a true duplicate', 'INSERT INTO parent VALUES (0), (0)', 'SELECT', 'conflict 23505');
contained('an error',         'SELECT 1 / 0',                       'SELECT', 'format 22012');
contained(
    'a deferred foreign key that the next job would mend',
    'INSERT INTO child VALUES (-%s)',
    'INSERT INTO parent VALUES (1 - %s)',
    'reference 23503'
);
contained(
    'a constraint that the last job deferred',
    'INSERT INTO strict_child VALUES (1000 + %1$s); INSERT INTO parent VALUES (1000 + %1$s)',
    'SET CONSTRAINTS ALL DEFERRED',
    'reference 23503'
);
contained('RESET ROLE', 'RESET ROLE; RESET SESSION AUTHORIZATION; TABLE pg_authid',
    'SELECT', 'authorization 42501');
contained(
    'a deferred trigger',
    q{INSERT INTO watched VALUES ('TABLE pg_authid')},
    q{INSERT INTO watched VALUES ('SET search_path = ''''')},
    'authorization 42501'
);
contained(
    'what a failed job leaves behind',
    'PREPARE p AS SELECT 1; SELECT pg_advisory_lock(7); SELECT 1 / 0',
    q{PREPARE p AS SELECT 1; SELECT insist(count(*) = 0) FROM pg_locks WHERE objid = 7},
    'format 22012'
);
contained(
    'an error at commit',
    'CREATE TEMP TABLE a (n integer PRIMARY KEY) ON COMMIT DELETE ROWS;'
      . 'CREATE TEMP TABLE b (n integer REFERENCES a); INSERT INTO a VALUES (1)',
    'SELECT',
    'bug 0A000'
);

# PostgreSQL folds equal notifications of one transaction into one.
my $listener = $node->session;
$listener->sql('LISTEN news');
unharmed('notifications', 'NOTIFY news', q{SELECT pg_notify('news', '')});
is(scalar(() = $listener->sql('SELECT 1') =~ /notification "news"/g), 40, 'and each is delivered');

alternate(
    q{SELECT dlq_cancel(job_id) FROM (SELECT job_id FROM dlq.jobs WHERE state = 'ready'
                                            ORDER BY 1 DESC LIMIT 1) last}, 'SELECT'
)->drain;
is(
    $node->sql(
        q{SELECT count(*) + (SELECT count(*) FROM done) FROM dlq.jobs WHERE state = 'cancelled'}),
    $ALL,
    'a job that its neighbour cancels does not run'
);
$node->sql('TRUNCATE done');
is($node->failures, q{}, 'and none failed');

# The batch holds row 1 and waits for row 2; the application holds row 2 and waits for row 1.
my $app = $node->session;
$node->sql('INSERT INTO parent VALUES (1), (2)');
$app->sql('BEGIN; SELECT FROM parent WHERE id = 2 FOR UPDATE');
$node->enqueue(
    $WARM + 2,
    "CASE WHEN n > $WARM THEN format('SELECT FROM parent WHERE id = %s FOR UPDATE', n - $WARM) END"
);
$node->poll_until(
    q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'dlq runner' AND wait_event_type = 'Lock'},
    1
);
ok(
    $app->try_sql('SELECT FROM parent WHERE id = 1 FOR UPDATE')->{ok},
    'the application gets a row from the batch that waits for it'
);
$app->sql('COMMIT');
$node->wrote_once($WARM + 2, 'and the batch ends');
is($node->failures, q{}, 'with no attempt spent');

# Jobs in a group go straight on to their next step, which may fail for some.
$node->sql(<<~'SQL');
    CREATE FUNCTION picky(job dlq.job) RETURNS void LANGUAGE sql
        AS $$ SELECT insist((job.payload -> 'n')::integer % 300 <> 0) $$;
    SELECT dlq_define_step('work', 'second', handler => 'picky', after => 'main');
    SQL
$node->enqueue(1000)->wrote_once(1000, 'a first step stands when the second fails');
is($node->failures, '300 bug P0004, 600 bug P0004, 900 bug P0004', 'which is charged once');
is($node->sql(q{SELECT DISTINCT step FROM dlq.dead_letters WHERE error_code = 'P0004'}),
    'second', 'to that step');

# Batches of several runners take the same rows in any order.
$node->configure('dlq.max_workers' => 4)->sql(
    q{SELECT dlq_drop_step('work', 'second') FROM (
    SELECT count(dlq_resolve(job_id, 'seen')) FROM dlq.dead_letters) closed}
);
$node->sql('INSERT INTO parent SELECT generate_series(100, 119)');
$node->enqueue(4000,
    q{format('SELECT FROM parent WHERE id = %s FOR UPDATE', 100 + floor(random() * 20))});
$node->wrote_once(4000, 'batches that cross finish');
is($node->failures, q{}, 'and no job pays for it');

unlike($node->log_text, qr/WARNING|FATAL/, 'the log is quiet');
done_testing();
