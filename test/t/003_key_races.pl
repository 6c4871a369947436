# 16 clients race on the same keys, and some roll back: one job and one write for each key.
use v5.36;
use Test::More;
use Dlq::Work;

my $node = Dlq::Work->new->start->set_up;
$node->sql(<<~'SQL');
    CREATE TABLE answers (n integer, client integer, answer text, won boolean);
    CREATE SEQUENCE calls;
    -- All clients stay on the same ten keys, which move on as the race goes.
    CREATE FUNCTION next_key() RETURNS integer LANGUAGE sql
        RETURN nextval('calls') / 160 * 10 + floor(random() * 10);
    CREATE FUNCTION by_enqueue(n integer, client integer) RETURNS void LANGUAGE sql AS $$
        INSERT INTO answers
        VALUES (n, client, dlq_enqueue('work', jsonb_build_object('n', n), key => n::text)) $$;
    CREATE FUNCTION by_once(n integer, client integer) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        won boolean := dlq_once('race', n::text, to_jsonb(n));
    BEGIN
        IF won THEN
            PERFORM dlq_once_set_result('race', n::text, to_jsonb(client));
        END IF;
        INSERT INTO answers VALUES (n, client, dlq_once_result('race', n::text), won);
    END $$;
    SQL

# Returns the number of keys. pgbench dies of any error but 40001, after which it tries again.
sub race ($function, $level)
{
    $node->sql(q{TRUNCATE answers; SELECT setval('calls', nextval('calls') + 160)});
    my $report = $node->pgbench(<<~"SQL", qw(--client=16 --transactions=150 --max-tries=1000));
        BEGIN ISOLATION LEVEL $level;
        SELECT $function(next_key(), :client_id);
        \\if random(1, 3) = 1
        ROLLBACK;
        \\else
        COMMIT;
        \\endif
        SQL
    like($report, qr{actually processed: 2400/2400}, "$function, $level: every call is answered");
    like($report, qr/transactions retried: 0 /, 'at the first try') if $level eq 'READ COMMITTED';
    return $node->sql('SELECT count(DISTINCT n) FROM answers');
}

for my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
    my $keys = race('by_enqueue', $level);
    $node->wrote_once($keys, 'one write for each key');
    is($node->sql(<<~'SQL'), "$keys|0", "each caller got the id of its key's one job");
        SELECT count(DISTINCT answer), count(*) FILTER (WHERE key IS DISTINCT FROM n::text)
        FROM answers LEFT JOIN dlq.jobs ON job_id = answer::uuid
        SQL

    $keys = race('by_once', $level);
    is(
        $node->sql(
            <<~'SQL'), "$keys|$keys|0", 'one winner for each key, whose result all others got');
        SELECT count(*) FILTER (WHERE a.won), count(DISTINCT w.n),
               count(*) FILTER (WHERE a.answer IS DISTINCT FROM w.client::text)
        FROM answers a LEFT JOIN answers w ON w.n = a.n AND w.won
        SQL
}
done_testing();
