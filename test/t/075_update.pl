# ALTER EXTENSION UPDATE, from two made-up older versions, with the scripts that make builds.
use v5.36;
use Test::More;

use File::Temp qw(tempdir);

use Dlq::Cluster;
use Dlq::Util qw(run_ok slurp write_file);

# Each old version is the next one less some changes, and its delta makes them.
my %undo = (
    '0.0.10' => <<~'SQL',
        DROP VIEW dlq.corrections;
        ALTER TABLE dlq.outbox DROP COLUMN sound_in;
        CREATE FUNCTION dlq.obsolete() RETURNS void LANGUAGE sql AS '';
        CREATE OR REPLACE FUNCTION dlq.may_read(queue_id integer) RETURNS boolean LANGUAGE sql AS 'SELECT true';
        COMMENT ON VIEW dlq.jobs IS 'Out of date.';
        SQL
    '0.0.9' => 'ALTER EXTENSION dlq DROP TABLE dlq.bell; DROP TABLE dlq.bell;',
);
my $script = join q{}, map { slurp($_) } grep { !/00_library/ } glob 'sql/[0-9]*.sql';
my %delta  = (
    '0.0.10' => 'ALTER TABLE dlq.outbox ADD sound_in bigint; DROP FUNCTION dlq.obsolete;',
    '0.0.9'  => join(q{}, $script =~ /^(\w+ TABLE dlq[.]bell .*?;)/gms),
);

my $node    = Dlq::Cluster->new->start;
my $version = $node->sql('SHOW dlq.library_version');
my $scripts = run_ok([qw(pg_config --sharedir)]) . '/extension';
my $tree    = tempdir(CLEANUP => 1);
my @installed;

sub install ($name, $text) { return push @installed, write_file("$scripts/$name", $text) }
END { unlink @installed }

run_ok([qw(cp -R Makefile dlq.control sql), $tree]);
mkdir "$tree/sql/upgrade";
write_file("$tree/sql/upgrade/$_.sql", "$delta{$_}\n") for keys %delta;
for my $old (qw(0.0.10 0.0.9))
{
    my $upgrade = "dlq--$old--$version.sql";
    run_ok(['make', "PG_CONFIG=$ENV{PG_CONFIG}", $upgrade], dir => $tree);
    install($upgrade,        slurp("$tree/$upgrade"));
    install("dlq--$old.sql", $script .= $undo{$old});
}

# All that the catalogue holds on the extension, but for the order of columns.
sub catalogue ($db)
{
    return [split /\n/, $node->sql(<<~'SQL', db => $db)];
        WITH member AS (
            SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name, extconfig
            FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
            WHERE extname = 'dlq' AND deptype = 'e')
        SELECT concat_ws(' ', name, obj_description(objid, classid::regclass::text),
                         md5(pg_get_functiondef(p.oid)), proacl, md5(pg_get_viewdef(c.oid)),
                         coalesce(relacl, acldefault(translate(relkind, 'Sv', 'sr')::"char", relowner)),
                         reloptions, objid = ANY (extconfig))
        FROM member
        LEFT JOIN pg_proc p ON classid = p.tableoid AND p.oid = objid
        LEFT JOIN pg_class c ON classid = c.tableoid AND c.oid = objid AND relkind <> 'c'
        UNION ALL
        SELECT concat_ws(' ', name, attname, atttypid::regtype, attnotnull, attstorage,
                         pg_get_expr(adbin, adrelid), col_description(objid, attnum))
        FROM member JOIN pg_attribute ON classid = 'pg_class'::regclass AND attrelid = objid
        LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT indexdef FROM pg_indexes WHERE schemaname = 'dlq'
        ORDER BY 1
        SQL
}

$node->sql(<<~'SQL');
    CREATE ROLE app LOGIN;
    CREATE DATABASE oldest;
    CREATE DATABASE busy;
    \connect oldest
    CREATE EXTENSION dlq VERSION '0.0.9';
    SQL
my $fresh = catalogue('postgres');
cmp_ok(scalar @{$fresh}, '>', 500, 'the catalogue is read');
isnt("@{catalogue('oldest')}", "@{$fresh}", 'an old version differs from a fresh one');
$node->sql('ALTER EXTENSION dlq UPDATE', db => 'oldest');
is_deeply(catalogue('oldest'), $fresh, 'upgraded over two versions, it does not');

# The old library is played by this one, with the version number changed under it.
my @busy = (db          => 'busy');
my @app  = (@busy, user => 'app');
$node->sql(<<~"SQL", @busy);
    CREATE EXTENSION dlq VERSION '0.0.10';
    UPDATE pg_extension SET extversion = '$version' WHERE extname = 'dlq';
    CREATE TABLE seen (payload jsonb);
    GRANT ALL ON seen TO app;
    CREATE FUNCTION see(jsonb) RETURNS void LANGUAGE sql AS 'INSERT INTO seen VALUES (\$1)';
    SELECT dlq_define_queue('work', owner => 'app', handler => 'see');
    SELECT dlq_define_queue('mail', owner => 'app');
    SELECT dlq_enqueue('mail', '1');
    CREATE VIEW mine AS SELECT job_id, state FROM dlq.jobs;
    REVOKE ALL ON dlq.audit_log FROM PUBLIC;
    GRANT SELECT ON dlq.outbox TO app;
    SQL
my $lease = $node->sql(q{SELECT lease FROM dlq_claim('mail', lease => '1h')}, @app);
$node->sql(q{UPDATE pg_extension SET extversion = '0.0.10' WHERE extname = 'dlq'}, @busy);
$node->restart;

my $mismatch = qr/database "busy" has version 0.0.10 of dlq, but the library is version $version/;
ok($node->try_sql("SELECT $_", @app)->{ok}, "before the update, $_ works")
  for q{dlq_enqueue('work', '1')}, q{dlq_enqueue('work', '2', key => 'k', ordering_key => 'o')},
  q{dlq_enqueue_batch('work', '[3, 4]')}, q{dlq_once('scope', 'key')}, "dlq_complete('$lease')";
like(
    $node->try_sql("SELECT $_", @app)->{err},
    qr/55000: $mismatch.*ALTER EXTENSION dlq UPDATE/s,
    "$_ says why it does not"
) for q{dlq_claim('mail')}, q{dlq_run()}, q{dlq_pause('mail')};
is(
    $node->sql(q{SELECT hint FROM dlq_health() WHERE status = 'critical'}, @busy),
    'ALTER EXTENSION dlq UPDATE;',
    'so does dlq_health'
);
ok($node->wait_for_log(qr/dlq dispatcher: ERROR: +$mismatch/), 'and the log');
is($node->sql('SELECT count(*) FROM seen', @busy), 0, 'no job has run');

my $session = $node->session(@app);
$session->sql(q{SELECT dlq_enqueue('work', '5')});
$node->sql('ALTER EXTENSION dlq UPDATE', @busy);
$session->sql(q{SELECT dlq_enqueue('work', '6'), dlq_pause('mail')});
ok(
    $node->poll_until(
        q{SELECT string_agg(payload::text, '' ORDER BY payload) FROM seen},
        '123456', @busy
    ),
    'after it, each job runs once, and open sessions go on'
);
is($node->sql('SELECT count(*) FROM mine', @busy), 7,     'a view on dlq.jobs survives');
is($node->sql(<<~'SQL',                    @app),  'f|t', 'and so do changes to grants');
    SELECT has_table_privilege('dlq.audit_log', 'SELECT'), has_table_privilege('dlq.outbox', 'SELECT')
    SQL

install("dlq--$version--99.sql", slurp('sql/00_library.sql'));
like(
    $node->try_sql(q{ALTER EXTENSION dlq UPDATE TO '99'})->{err},
    qr/script is for dlq 99, but the server has loaded dlq $version.*Restart/s,
    'an update before the restart is refused'
);

done_testing();
