# One alert for each cause, in the log, on the channel and as a job.
use v5.36;
use Test::More;
use Dlq::Cluster;

my $node = Dlq::Cluster->new->start;
$node->sql(<<~'SQL');
    CREATE FUNCTION fail(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        RAISE foreign_key_violation USING
            MESSAGE = format('%s for order %s of %s', payload ->> 'why', payload -> 'order',
                             payload ->> 'email');
    END $$;
    SELECT dlq_define_queue('pager');
    SELECT dlq_define_queue('orders', handler => 'fail', alert_queue => 'pager', contact => 'shop');
    CREATE FUNCTION break(queue text, why text, jobs int) RETURNS bigint LANGUAGE sql AS $$
        SELECT count(*) FROM dlq_enqueue_batch(queue, (SELECT jsonb_agg(jsonb_build_object(
            'why', why, 'order', n, 'email', 'ann@example.com')) FROM generate_series(1, jobs) n)) $$;
    CREATE VIEW pages AS
        SELECT o.payload AS alert, o.payload ->> 'kind' AS kind, o.payload ->> 'error' AS error
        FROM dlq.outbox o JOIN dlq.queue q USING (queue_id) WHERE q.name = 'pager';
    SQL

# Returns once every job has failed, and the dispatcher has seen a newer cause than any of theirs.
my $marker = 'marker';

sub settle ()
{
    $node->poll_until(<<~'SQL');
        SELECT NOT EXISTS (SELECT FROM dlq.outbox JOIN dlq.queue USING (queue_id) WHERE name <> 'pager')
        SQL
    $marker .= 'a';
    $node->sql("SELECT break('orders', '$marker', 1)");
    return $node->poll_until("SELECT count(*) FROM pages WHERE error ^\@ '$marker '", 1);
}

sub kinds_of ($why)
{
    return $node->sql(
        "SELECT string_agg(kind, ' ' ORDER BY kind) FROM pages WHERE error ^\@ '$why'");
}

my $listener = $node->session;
$listener->sql('LISTEN dlq_alerts');
$node->sql(q{SELECT break('orders', 'unknown tax code', 40000)});
settle();
is(kinds_of('unknown tax'), 'new_signature',                     '40,000 failures page once');
is(scalar(() = $node->log_text =~ /dlq alert.*unknown tax/g), 1, 'and are in the log once');
my $heard = $listener->sql('SELECT');
is(scalar(() = $heard =~ /"dlq_alerts".*unknown tax/g), 1, 'and on the channel once');
$listener->quit;
like(
    $node->sql(q{SELECT alert ->> 'text' FROM pages WHERE error ^@ 'unknown tax'}),
    qr/"orders", step "main" \(reference\).*dlq[.]dead_letters.*Contact: shop/,
    'the text says where, what to type and who to ask'
);
unlike($heard . $node->sql('TABLE pages') . $node->log_text, qr/ann\@example/, 'with no payload');

$node->restart;
settle();
is(kinds_of('unknown tax'), 'new_signature', 'a restart does not page again');

$node->sql(<<~'SQL');
    SELECT dlq_mark_fixed(signature, 'added') FROM dlq.signatures WHERE error ^@ 'unknown tax';
    SELECT break('orders', 'unknown tax code', 500);
    SQL
settle();
is(kinds_of('unknown tax'), 'new_signature recurrence', 'a failure that comes back pages once');

# Escalation needs nothing but time.
$node->sql(<<~'SQL');
    SELECT dlq_define_queue('urgent', handler => 'fail', alert_queue => 'pager',
                            escalate_after => '1 second');
    SELECT dlq_define_error('urgent', error_class => 'reference', contact => 'tax', remedy => 'Add it.');
    SELECT break('urgent', 'slow', 20);
    SQL
my $escalations = q{SELECT count(*) FROM pages WHERE kind = 'escalation' AND error ^@ 'slow'};
$node->poll_until($escalations,                                                  1);
$node->poll_until(q{SELECT overdue FROM dlq.queue_stats WHERE queue = 'urgent'}, 20);
settle();
is($node->sql($escalations), 1, 'overdue cases of one cause escalate once');
is(
    $node->sql(
        q{SELECT DISTINCT alert -> 'contact', alert -> 'remedy' FROM pages WHERE error ^@ 'slow'}),
    '"tax"|"Add it."',
    'to the contact of their error rule'
);
$node->sql(<<~'SQL');
    SELECT dlq_resolve(job_id, 'done by hand') FROM dlq.dead_letters WHERE queue = 'urgent';
    SELECT break('urgent', 'slow', 1);
    SQL
ok($node->poll_until($escalations, 2), 'and again for a later case, once those are closed');

$node->sql(
    q{SELECT dlq_define_queue('urgent', escalate_after => '1 day'); SELECT break('urgent', 'held', 1)}
);
$node->poll_until(q{SELECT count(*) FROM dlq.dead_letters WHERE error ^@ 'held'}, 1);
$node->sql(<<~'SQL');
    SELECT dlq_hold(job_id, 'asked') FROM dlq.dead_letters WHERE error ^@ 'held';
    SELECT dlq_define_queue('urgent', escalate_after => '1 ms');
    SQL
settle();
is(kinds_of('held'), 'new_signature', 'a held case does not escalate');
$node->sql(
    q{SELECT dlq_hold(job_id, 'last call', clock_timestamp() + '1s') FROM dlq.dead_letters
             WHERE error ^@ 'held'}
);
ok($node->poll_until(q{SELECT count(*) FROM pages WHERE error ^@ 'held'}, 2),
    'until the hold ends');

$node->sql(q{SELECT break('orders', E'forged\nLOG: <!channel>', 1)});
settle();
unlike($node->sql(q{SELECT alert ->> 'text' FROM pages WHERE error ^@ 'forged'}),
    qr/\A\z|[<\n]/, 'an error adds no line and no chat markup to the text');

$node->sql(<<~'SQL');
    SELECT dlq_define_queue('mail', alert_queue => 'pager');
    SELECT dlq_enqueue_batch('mail', '[1, 2]');
    SELECT dlq_fail(lease, 'authorization', 'no sender') FROM dlq_claim('mail', 2);
    SELECT dlq_approve(replay_id, jobs, accept => '{main}', start_at => now())
    FROM dlq_replay(queue => 'mail', reason => 'try again');
    SELECT dlq_fail(lease, 'authorization', 'no sender') FROM dlq_claim('mail', wait => '30s');
    SQL
$node->poll_until('SELECT state FROM dlq.replays',                             'stopped');
$node->poll_until(q{SELECT count(*) FROM pages WHERE kind = 'replay_stopped'}, 1);
$node->sql(q{SELECT dlq_fail(lease, 'authorization', 'no sender') FROM dlq_claim('mail')});
settle();
is(
    $node->sql(
        q{SELECT string_agg(kind, ' ' ORDER BY kind) FROM pages WHERE alert ->> 'queue' = 'mail'}),
    'new_signature replay_stopped',
    'a failed canary pages once'
);

# One alert is delivered before the erasure, and one still waits.
$node->sql(<<~'SQL');
    SELECT dlq_define_queue('desk');
    SELECT dlq_define_queue('people', handler => 'fail', alert_queue => 'desk', escalate_after => '1 ms');
    SELECT break('people', 'no Zelda', 1);
    SQL
$node->poll_until(q{SELECT count(*) FROM dlq.jobs WHERE queue = 'desk'}, 2);
$node->sql(<<~'SQL');
    SELECT dlq_complete(lease, payload) FROM dlq_claim('desk');
    SELECT dlq_erase(job_id, 'asked') FROM dlq.dead_letters WHERE queue = 'people';
    SQL
unlike($node->sql('TABLE dlq.outbox; TABLE dlq.completed; TABLE dlq.cause; TABLE dlq.audit'),
    qr/Zelda/, 'erasing a job reaches the alerts that quote its error');
like(
    $node->sql(q{SELECT dlq_complete(lease), payload ->> 'text' FROM dlq_claim('desk', 5)}),
    qr/\A[|]A failure in queue "people", whose error was erased[^\n]*\z/,
    'and the one that waited still goes out'
);

# Each failure of these two has a new signature, and each alerts the other.
$node->sql(<<~'SQL');
    CREATE SEQUENCE failures;
    CREATE FUNCTION fail_anew(jsonb) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN RAISE 'down %', repeat('very ', nextval('public.failures')::int); END $$;
    SELECT dlq_define_queue('chat', handler => 'fail_anew');
    SELECT dlq_define_queue('sms', handler => 'fail_anew', alert_queue => 'chat');
    SELECT dlq_define_queue('chat', alert_queue => 'sms');
    SELECT dlq_define_queue('billing', handler => 'fail', alert_queue => 'chat');
    SELECT break('billing', 'no card', 1);
    SQL
$node->wait_for_log(qr/dlq alert.*queue "chat"/);
settle() for 1 .. 2;
is($node->sql(q{SELECT string_agg(queue, ' ') FROM dlq.jobs WHERE queue IN ('chat', 'sms')}),
    'chat', 'a failing alert queue raises no loop');

# More causes than one slice looks at.
$node->sql(<<~'SQL');
    SELECT dlq_define_queue('varied', handler => 'fail', alert_queue => 'pager', escalate_after => '1s');
    SELECT break('varied', 'varied ' || translate(n::text, '0123456789', 'ghijklmnop'), 1)
    FROM generate_series(1, 600) n;
    SQL
ok(
    $node->poll_until(
        q{SELECT kind, count(*) FROM pages WHERE error ^@ 'varied' GROUP BY 1 ORDER BY 1},
        "escalation|600\nnew_signature|600"
    ),
    'each of 600 causes is announced and escalated'
);

done_testing();
