# What the tests of backups, failover and upgrades share.
package Dlq::Copies;

use v5.36;

use Exporter qw(import);

use Dlq::Util qw(slurp);

our @EXPORT_OK = qw(contents doubled effects fill jobs settle_down);

# Fills a database with jobs in every state, from test/lib/every_state.sql. Workers must be off.
sub fill ($node, $pay, %option)
{
    return $node->sql(slurp('test/lib/every_state.sql'), %option, vars => { pay => $pay->url });
}

# Every row of every table, and unless sequences => 0 the value of every sequence.
sub contents ($node, %option)
{
    my $sequences = delete $option{sequences} // 1;
    return $node->sql(<<~"SQL", %option);
        SELECT format('SELECT %L, %s FROM %s t ORDER BY 2', oid::regclass,
                      CASE relkind WHEN 'S' THEN 'last_value, is_called' ELSE 't::text' END, oid::regclass)
        FROM pg_class
        WHERE relnamespace = 'dlq'::regnamespace AND relname <> 'installation'
          AND (relkind = 'r' OR relkind = 'S' AND $sequences = 1)
        ORDER BY relname \\gexec
        SQL
}

# The state of each job that has a key, as {key => state}.
sub jobs ($node, %option)
{
    my $rows = $node->sql('SELECT key, state FROM dlq.jobs WHERE key IS NOT NULL', %option);
    return { map { split /[|]/ } split /\n/, $rows };
}

# One job's effects, as 'step:state step:state', by step name.
sub effects ($node, $key, %option)
{
    return $node->sql(<<~'SQL', %option, vars => { key => $key });
        SELECT string_agg(e.step || ':' || e.state, ' ' ORDER BY e.step)
        FROM dlq.effects e JOIN dlq.jobs j USING (job_id) WHERE j.key = :'key'
        SQL
}

# Waits until the workers have nothing left to do for queues orders, hooks and books.
sub settle_down ($node, %option)
{
    return $node->poll_until(<<~'SQL', 't', %option);
        SELECT NOT EXISTS (SELECT FROM dlq.jobs WHERE queue IN ('orders', 'hooks', 'books')
                           AND state IN ('ready', 'running', 'retrying'))
           AND NOT EXISTS (SELECT FROM dlq.replays WHERE state IN ('scheduled', 'running'))
           AND NOT EXISTS (SELECT FROM dlq.jobs WHERE queue = 'books' AND state = 'blocked')
        SQL
}

# The effect keys that the service holds more than one record for.
sub doubled ($pay, $book = 'charges')
{
    my %seen;
    return grep { $seen{$_}++ == 1 } map { $_->{key} } $pay->ledger($book);
}

1;
