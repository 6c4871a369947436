# Databases that are not in UTF-8. The wire is, and this file's strings are UTF-8 bytes.
use v5.36;
use Test::More;

use Dlq::Cluster;
use Dlq::PaymentService;

my $node = Dlq::Cluster->new('main', conf => "dlq.allowed_networks = '127.0.0.1/32'")->start;
local $ENV{PGCLIENTENCODING} = 'UTF8';

for my $encoding (qw(LATIN1 SQL_ASCII))
{
    my $pay = Dlq::PaymentService->start;
    my @db  = (db => lc $encoding);
    $pay->rules(
        { path => '/euro',   status => 200, body => qq{{"sign": "\x{e2}\x{82}\x{ac}"}} },
        { path => '/escape', status => 200, body => '{"sign": "\u20ac"}' },
        { path => '/odd',    fault  => 'odd_bytes' },
        { path => '/refuse', status => 422, body => "\x{e2}\x{82}\x{ac} \x{ff} refus\x{c3}\x{a9}" },
    );
    $node->sql("CREATE DATABASE $encoding TEMPLATE template0 ENCODING '$encoding'");
    $node->sql(<<~'SQL', @db, vars => { pay => $pay->url });
        CREATE EXTENSION dlq;
        CREATE TABLE prénoms (name text);
        CREATE FUNCTION écrire(jsonb) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            IF $1 ? 'fail' THEN
                RAISE 'refusé à %', $1 ->> 'mail' USING DETAIL = repeat('é', 20000);
            END IF;
            INSERT INTO prénoms VALUES ($1 ->> 'name');
        END $$;
        SELECT dlq_define_queue('café');
        SELECT dlq_define_step('café', 'écrire', handler => 'écrire');
        SELECT dlq_define_step('café', 'payer', url => :'pay' || '/{$.book}?name={$.name}',
            probe_url => :'pay' || '/{$.book}?key={effect_key}', match => '{"name": "$.name"}');
        SELECT dlq_enqueue('café', jsonb_build_object('book', book, 'name', 'Zoë'), key => 'é' || book)
        FROM unnest('{charges,euro,escape,odd,refuse}'::text[]) book;
        SELECT dlq_enqueue('café', '{"fail": 1, "mail": "zoe@example.com"}', key => 'éfail');
        SQL
    $node->poll_until('SELECT count(*) FROM dlq.outbox', '0', @db);

    is(
        $node->sql(
            q{SELECT string_agg(key, ' ' ORDER BY key) FROM dlq.jobs WHERE state = 'done'}, @db
        ),
        'écharges éescape éeuro éodd',
        "$encoding: a 200 is done, whether or not the database can hold its text"
    );
    my @requests = $pay->requests;
    is(scalar @requests, 5, 'each was sent once');
    my ($charge) = grep { $_->{target} =~ /charges/ } @requests;
    is($charge->{target}, '/charges?name=Zo%C3%AB', 'the URL is in UTF-8');
    like($charge->{body}, qr/"Zo\x{c3}\x{ab}"/, 'so is the body');
    is($node->sql(<<~'SQL', @db), 'Zoë|converged', 'and replies are read as such');
        SELECT result ->> 'name', verdict
        FROM dlq.jobs JOIN dlq.effects e USING (job_id), dlq_reconcile(job_id)
        WHERE key = 'écharges' AND e.step = 'payer'
        SQL
    is($node->sql('SELECT DISTINCT name FROM prénoms', @db), 'Zoë', 'a handler sees its payload');

    # A client that asks for UTF-8 is refused any stored text that is not.
    my $cases = $node->sql('SELECT dlq_inspect(job_id) FROM dlq.dead_letters', @db);
    like($cases, qr/refusé à .*éé/s, 'an error is kept, and cut between characters');
    unlike($cases, qr/zoe\@example/, 'and masked');
    ok($node->try_sql('TABLE dlq.attempts; TABLE dlq.effects; TABLE dlq.signatures', @db)->{ok},
        'whatever a destination said can be read');
    like($node->sql('SELECT dlq_metrics()', @db), qr/queue="café"/, 'metrics name the queue');

    # Digests of keys, payloads and step names must not depend on the encoding.
    my $copy = lc "${encoding}_as_utf8";
    $node->sql("CREATE DATABASE $copy");
    $node->sql($node->client_command('pg_dump', '--encoding=UTF8', lc $encoding), db => $copy);
    is($node->sql(<<~'SQL', db => $copy), 't|converged', 'moved to UTF8, it knows its keys');
        SELECT job_id = dlq_enqueue('café', '{"book": "charges", "name": "Zoë"}', key => 'écharges'),
               (SELECT verdict FROM dlq_reconcile(job_id))
        FROM dlq.jobs WHERE key = 'écharges'
        SQL
}

done_testing();
