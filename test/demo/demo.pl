# The order story, on a throwaway cluster with real workers and a payment service on loopback.
# It checks each outcome that it tells, and fails if one is wrong.
use v5.36;

use Dlq::Cluster;
use Dlq::PaymentService;
use Dlq::Util qw(slurp wait_until);

STDOUT->autoflush(1);

my $pay = Dlq::PaymentService->start;
my $node =
  Dlq::Cluster->new('demo', extension => 0, conf => "dlq.allowed_networks = '127.0.0.1/32'")->start;
my $mailer = $node->session;

sub chapter ($title) { say "\n$title\n", q{=} x length $title; return }
sub narrate ($text) { print "\n", $text =~ s/^/-- /gmr, "\n"; return }

# Prints statements and their result, as psql would.
sub show ($sql)
{
    chomp $sql;
    my $result =
      $node->sql("\\pset format aligned\n\\pset tuples_only off\n\\pset footer off\n$sql");
    say "\n$sql";
    print $result =~ s/^/    /gmr =~ s/\s*\z/\n/r if $result =~ /\S/;
    return $result;
}

sub check ($what, $actual, $expected)
{
    die "The demo went wrong. $what: expected $expected, found $actual\n" if $actual ne $expected;
    return;
}

sub job_of ($order) { return $node->sql("SELECT job_id FROM dlq.jobs WHERE key = 'order:$order'") }

sub charges_of (@orders)
{
    my %is_wanted = map { $_ => 1 } @orders;
    return grep { $is_wanted{ $_->{order} } } $pay->ledger('charges');
}

sub show_charges ($order)
{
    my @charges = charges_of($order);
    narrate("The payment service's own ledger for order $order:");
    say "    charge $_->{id}: amount $_->{amount}, key $_->{key}" for @charges;
    return check("charges for order $order", scalar @charges, 1);
}

# Plays the application's mail worker, which pulls the last step, until the query gives true.
sub send_mail_until ($condition)
{
    return wait_until(
        $condition,
        sub {
            for my $claimed (split /\n/, $mailer->sql(<<~'SQL'))
                SELECT format('INSERT INTO sent_mail VALUES (%s, %L); SELECT dlq_complete(%L)',
                    payload -> 'order', effect_key, lease)
                FROM dlq_claim('orders', max_jobs => 100)
                SQL
            {
                $mailer->sql($claimed);
            }
            return $mailer->sql($condition) eq 't';
        }
    );
}

sub check_each_effect_once (@orders)
{
    my ($count, $list) = (scalar @orders, join ', ', @orders);
    for my $table (qw(reservations invoices sent_mail))
    {
        check(
            $table,
            $node->sql(
                "SELECT count(*), count(DISTINCT order_id) FROM $table WHERE order_id IN ($list)"),
            "$count|$count"
        );
    }
    return check("charges for $list", join(', ', sort map { $_->{order} } charges_of(@orders)),
        $list);
}

sub place_order ($order, $amount, $tax)
{
    show(<<~"SQL");
        BEGIN;
        INSERT INTO orders VALUES ($order, $amount);
        SELECT dlq_enqueue('orders', '{"order": $order, "amount": $amount, "tax": "$tax"}', key => 'order:$order');
        COMMIT;
        SQL
    return job_of($order);
}

sub show_converged ($job)
{
    my $result =
      show("SELECT verdict, jsonb_pretty(evidence) AS evidence FROM dlq_reconcile('$job');");
    return check('the verdict', $result =~ /^ (converged) /m ? $1 : $result, 'converged');
}

sub set_up ()
{
    chapter('1. An order has four steps');
    show('CREATE EXTENSION dlq;');
    narrate("The shop's tables and functions are in test/demo/shop.sql.");
    $node->sql(slurp('test/demo/shop.sql'));

    my $charges = $pay->url('/charges');
    my $sql     = <<~"SQL";
        SELECT dlq_define_queue('orders', backoff => '1s');
        SELECT dlq_define_step('orders', 'reserve', handler => 'reserve_stock');
        SELECT dlq_define_step('orders', 'capture', url => '$charges',
            probe_url => '$charges?key={effect_key}', match => '{"amount": "\$.amount"}',
            probe_delay => '1s');
        SELECT dlq_define_step('orders', 'invoice', handler => 'create_invoice');
        SELECT dlq_define_step('orders', 'confirm', probe => 'mail_sent');  -- pulled by the application
        SQL
    print "\n$sql";
    $node->sql($sql);
    return;
}

sub refused_invoice ()
{
    chapter('2. The card is charged, and then the invoice is refused');
    my $job = place_order(8821, 100, 'FR-20');
    $node->poll_until('SELECT step, error_class FROM dlq.dead_letters', 'invoice|reference');
    show('SELECT key, step, error_class, error FROM dlq.dead_letters;');
    show("SELECT step, state FROM dlq.effects WHERE job_id = '$job';");
    show_charges(8821);

    chapter('3. Fix the cause and replay. A plain retry would charge the card again');
    show(q{INSERT INTO tax_codes VALUES ('FR-20');});
    my $dry_run = show("SELECT step, action, why FROM dlq_dry_run('$job');");
    check(
        'the dry run',
        join(q{ }, $dry_run =~ /[|] (skip|run|fail|unknown) +[|]/g),
        'skip skip run run'
    );
    show("SELECT state, jobs, will_run, will_skip FROM dlq_replay('$job', 'tax code added');");
    narrate("The application's mail worker pulls the last step with dlq_claim().");
    send_mail_until("SELECT verdict = 'converged' FROM dlq.cases WHERE job_id = '$job'");
    show_converged($job);
    show_charges(8821);
    return check_each_effect_once(8821);
}

sub lost_reply ()
{
    chapter('4. The payment service takes the money, and its reply is lost');
    $pay->rules({ fault => 'lost_reply', method => 'POST', times => 1 });
    my $before = () = $pay->requests;
    my $job    = place_order(8822, 250, 'DE-19');
    send_mail_until("SELECT state = 'done' FROM dlq.jobs WHERE job_id = '$job'");

    my @requests = $pay->requests;
    splice @requests, 0, $before;
    narrate('dlq asked before sending again, and found the charge. The service received:');
    say "    $_->{method} $_->{target}" for @requests;
    check('the requests', join(q{ }, map { $_->{method} } @requests), 'POST GET');
    show("SELECT step, state FROM dlq.effects WHERE job_id = '$job';");
    show_charges(8822);
    return check_each_effect_once(8822);
}

sub cohort ()
{
    chapter('5. Twenty orders fail for one cause, and are replayed together');
    show(<<~'SQL');
        SELECT count(dlq_enqueue('orders', jsonb_build_object('order', n, 'amount', 50, 'tax', 'IT-22'),
            key => 'order:' || n)) AS enqueued
        FROM generate_series(9001, 9020) n;
        SQL
    $node->poll_until('SELECT count(*) FROM dlq.dead_letters', 20);
    show('SELECT signature, step, error_class, open FROM dlq.signatures WHERE open > 0;');
    my $signature = $node->sql('SELECT signature FROM dlq.signatures WHERE open > 0');

    show(q{INSERT INTO tax_codes VALUES ('IT-22');});
    narrate('A replay of many jobs is only a plan until someone approves it.');
    my ($next) = show(<<~"SQL") =~ /(SELECT .*dlq_approve.*\S)/;
        SELECT state, to_replay, to_investigate, next
        FROM dlq_replay(signature => '$signature', reason => 'tax code added');
        SQL
    narrate('Approval leaves two minutes to think again, unless it says otherwise.');
    show($next =~ s/[)];?$/, start_at => now());/r);
    send_mail_until(q{SELECT bool_and(state = 'finished') FROM dlq.replays});
    show('SELECT replay_id, state, jobs, effects_avoided FROM dlq.replays ORDER BY replay_id;');
    show('SELECT verdict, count(*) FROM dlq.cases GROUP BY verdict;');
    check('the cases', $node->sql('SELECT verdict, count(*) FROM dlq.cases GROUP BY 1'),
        'converged|21');
    return check_each_effect_once(9001 .. 9020);
}

set_up();
refused_invoice();
lost_reply();
cohort();
narrate('22 orders: each was reserved, charged, invoiced and confirmed exactly once.');
