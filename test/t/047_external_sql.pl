# SQL steps that act outside their transaction: refused, unless they are marked external.
use v5.36;

use Test::More;

use Dlq::Cluster;

my $node   = Dlq::Cluster->new->start;
my @remote = (db => 'remote');
$node->sql('CREATE DATABASE remote');
$node->sql('CREATE TABLE charges (effect_key text)', @remote);

# plpgsqlu is PL/pgSQL declared untrusted, so that no other language need be installed.
$node->sql(<<~'SQL', vars => { host => $node->host, port => $node->port });
    CREATE EXTENSION dblink;
    CREATE EXTENSION postgres_fdw;
    CREATE LANGUAGE plpgsqlu HANDLER plpgsql_call_handler INLINE plpgsql_inline_handler;
    CREATE SERVER bank FOREIGN DATA WRAPPER postgres_fdw
        OPTIONS (host :'host', port :'port', dbname 'remote');
    CREATE USER MAPPING FOR postgres SERVER bank OPTIONS (user 'postgres');
    CREATE FOREIGN TABLE charges (effect_key text) SERVER bank;
    CREATE VIEW charges_view AS TABLE charges;
    CREATE TABLE parted (effect_key text) PARTITION BY LIST (effect_key);
    CREATE FOREIGN TABLE part PARTITION OF parted DEFAULT SERVER bank OPTIONS (table_name 'charges');
    CREATE TABLE local (effect_key text);

    CREATE FUNCTION charge(key text) RETURNS text LANGUAGE sql
        RETURN dblink_exec('bank', format('INSERT INTO charges VALUES (%L)', key));
    CREATE FUNCTION untrusted() RETURNS void LANGUAGE plpgsqlu AS 'BEGIN END';
    CREATE FUNCTION on_insert() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM charge(NEW.effect_key); RETURN NULL; END';
    CREATE TABLE triggered (effect_key text);
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON triggered INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION on_insert();

    -- Runs the statements in the payload, with the effect key as $1.
    CREATE FUNCTION obey(job dlq.job) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        statement text;
    BEGIN
        INSERT INTO local VALUES (job.effect_key);
        FOREACH statement IN ARRAY string_to_array(job.payload ->> 0, ' / ') LOOP
            EXECUTE statement USING job.effect_key;
        END LOOP;
    END $$;
    CREATE FUNCTION direct(job dlq.job) RETURNS void LANGUAGE plpgsqlu AS 'BEGIN END';
    CREATE FUNCTION cached(job dlq.job) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        RETURN dblink_exec('bank', format('INSERT INTO charges VALUES (%L)', job.effect_key));
    END $$;
    CREATE FUNCTION find(job dlq.job) RETURNS SETOF jsonb LANGUAGE sql AS $$
        SELECT to_jsonb(c) FROM dblink('bank', 'TABLE charges') c (effect_key text)
        WHERE c.effect_key = job.effect_key $$;
    CREATE SEQUENCE tries;
    SQL

sub define ($queue, $options)
{
    return $node->sql(<<~"SQL");
        SELECT dlq_define_queue('$queue', backoff => '10ms', max_attempts => 3);
        SELECT dlq_define_step('$queue', 'main', $options);
        SQL
}

sub start ($queue, $statements = q{})
{
    $node->sql('TRUNCATE charges', @remote);
    return $node->sql(
        qq{TRUNCATE local; SELECT dlq_enqueue('$queue', jsonb_build_array(:'sql'::text))},
        vars => { sql => $statements });
}

# The job's state, effect and class, then how many remote and local rows it left.
sub ending ($job)
{
    $node->poll_until(
        "SELECT state IN ('done', 'quarantined') FROM dlq.jobs WHERE job_id = '$job'");
    return $node->sql(<<~"SQL");
        SELECT concat_ws(' ', j.state, e.state, d.error_class,
            (SELECT count(*) FROM charges), (SELECT count(*) FROM local))
        FROM dlq.jobs j LEFT JOIN dlq.effects e USING (job_id)
        LEFT JOIN dlq.dead_letters d USING (job_id) WHERE job_id = '$job'
        SQL
}

sub run (@job) { return ending(start(@job)) }

my $CHARGE  = 'SELECT charge($1)';
my $REFUSED = 'quarantined absent bug 0 0';
define(plain    => q{handler => 'obey'});
define(external => q{handler => 'obey', external => true});

subtest 'a step that is not external cannot escape' => sub {
    my $file = $node->dir . '/escaped';
    is(run(plain => $_), $REFUSED, $_)
      for $CHARGE,
      (map { "INSERT INTO $_ VALUES (\$1)" } qw(charges charges_view parted triggered)),
      'WITH d AS (DELETE FROM charges RETURNING 1) TABLE d', 'UPDATE parted SET effect_key = $1',
      'TRUNCATE charges', 'TRUNCATE parted', 'SELECT untrusted()',
      q{DO LANGUAGE plpgsqlu 'BEGIN END'}, "COPY local TO '$file'",
      "COPY parted FROM '@{[ $node->data_dir ]}/PG_VERSION'";
    ok(!-e $file, 'no file was written');
    is($node->sql(q{SELECT bool_and(detail LIKE '%external => true%') FROM dlq.attempts}),
        't', 'each has the hint');

    define(direct => q{handler => 'direct'});
    is(run('direct'), $REFUSED, 'a handler in an untrusted language');
    is(run(plain => 'SELECT count(*) FROM charges'), 'done done 0 1', 'reading is allowed');

    define(cached => q{handler => 'cached', external => true});
    is(run('cached'), 'done done 1 0', 'a call that was planned while it was allowed');
    define(cached => 'external => false');
    is(run('cached'), $REFUSED, 'is refused once it is not');
};

subtest 'an external step' => sub {
    is(run(external => $_), 'done done 1 1', $_) for $CHARGE, 'INSERT INTO charges VALUES ($1)';
    is(run(external => 'SELECT untrusted()'), 'done done 0 1', 'an untrusted language');
    is(
        run(external => "$CHARGE / DO 'BEGIN RAISE serialization_failure; END'"),
        'quarantined unknown contention 1 0',
        'is not retried after an error, as it may have acted'
    );
    is(
        run(external => "SELECT dlq_raise('quota', 'busy') WHERE nextval('tries') < 3 / $CHARGE"),
        'done done 1 1',
        'unless it says that it has not'
    );
    is(
        run(external => "$CHARGE / SELECT pg_terminate_backend(pg_backend_pid())"),
        'quarantined unknown crash 1 0',
        'nor after its worker dies'
    );

    define(slow => q{handler => 'obey', external => true, timeout => '100ms'});
    is(run(slow => 'SELECT pg_sleep(600)'), 'quarantined unknown timeout 0 0', 'nor a timeout');

    my $job = start(external => "$CHARGE / SELECT pg_sleep(600)");
    $node->poll_until('SELECT count(*) FROM charges', 1, @remote);
    is($node->sql("SELECT state FROM dlq.effects WHERE job_id = '$job'"),
        'started', 'its intent commits before it runs');
    $node->kill9->start;
    is(ending($job), 'quarantined unknown crash 1 0', 'and outlives the server');
};

subtest 'with a probe, or idempotent' => sub {
    my $fail_once = q{SELECT dlq_raise('timeout', 'no reply') WHERE nextval('tries') = 1};
    my $afresh    = sub (@job) { $node->sql('ALTER SEQUENCE tries RESTART'); run(@job) };

    define(
        probed => q{handler => 'obey', external => true, probe => 'find', probe_delay => '20ms'});
    is($afresh->(probed => "$CHARGE / $fail_once"), 'done done 1 0', 'a charge is found');
    is($afresh->(probed => "$fail_once / $CHARGE"), 'done done 1 1', 'or made after all');

    define(again => q{handler => 'obey', external => true, idempotent => true});
    is($afresh->(again => "$CHARGE / $fail_once"), 'done done 2 1',
        'an idempotent one is repeated');
    is($node->sql('SELECT count(DISTINCT effect_key) FROM charges'), 1, 'under the same key');

    define(pulled => q{probe => 'find'});
    my $job = start('pulled');
    $node->sql(
        q{SELECT charge(effect_key), dlq_fail(lease, 'timeout', 'x') FROM dlq_claim('pulled')});
    is(ending($job), 'done done 1 0', "any step's probe may ask through dblink");
};

done_testing();
