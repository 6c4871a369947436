# The text of docs/reference.md, made from the extension's comments in the catalog.
package Dlq::Reference;

use v5.36;

use Exporter qw(import);
use JSON::PP;

our @EXPORT_OK = qw(reference);

my $WIDTH = 100;

my $HEAD = <<'TEXT';
# Reference

`make reference` writes this page from the comments that `\df+ dlq_*` and `\d+ dlq.*` show.
Functions are in the schema that the extension was created in. An argument in the form
`name => type` is optional, and its default is NULL unless one follows.
TEXT

my $MEMBERS = <<'SQL';
SELECT objid FROM pg_depend
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'dlq')
SQL

my $FUNCTIONS = <<"SQL";
SELECT proname AS name, obj_description(oid, 'pg_proc') AS comment,
    pg_get_function_result(oid) AS result,
    ARRAY(SELECT json_build_array(proargnames[n], format_type(proargtypes[n - 1], NULL),
                                  pg_get_function_arg_default(oid, n))
          FROM generate_series(1, pronargs) n) AS arguments
FROM pg_proc WHERE oid IN ($MEMBERS) AND starts_with(proname, 'dlq_') ORDER BY proname
SQL

my $RELATIONS = <<"SQL";
SELECT c.oid::regclass AS name, relkind AS kind,
    coalesce(obj_description(c.oid, 'pg_class'), obj_description(reltype, 'pg_type')) AS comment,
    ARRAY(SELECT json_build_array(attname, format_type(atttypid, NULL), col_description(c.oid, attnum))
          FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum) AS columns
FROM pg_class c WHERE relnamespace = 'dlq'::regnamespace AND relkind IN ('v', 'c') ORDER BY relname
SQL

my $SETTINGS = <<'SQL';
SELECT name, boot_val, context, concat_ws(' ', short_desc, extra_desc) AS comment
FROM pg_settings WHERE starts_with(name, 'dlq.') ORDER BY name
SQL

my %SHORT = ('timestamp with time zone' => 'timestamptz', 'double precision' => 'float8');
my %WHEN  = (internal => 'nothing', postmaster => 'restart', sighup => 'reload');

sub _rows ($node, $query)
{
    return @{ JSON::PP->new->decode($node->sql("SELECT json_agg(r) FROM ($query) r")) };
}

sub _short ($text) { return $text =~ s/(timestamp with time zone|double precision)/$SHORT{$1}/gr }

sub _prose ($name, $comment)
{
    die "$name has no COMMENT\n" if !defined $comment;
    return $comment =~ s/([|<*])/\\$1/gr;
}

# Breaks lines between the items only.
sub _fill (@items)
{
    my @lines = shift @items;
    for my $item (@items)
    {
        if (length "$lines[-1] $item" > $WIDTH) { push @lines, "    $item" }
        else                                    { $lines[-1] .= " $item" }
    }
    return join "\n", @lines;
}

sub _argument ($name, $type, $default)
{
    return _short("$name $type") if !defined $default;
    $default =~ s/::[a-z ]+(?:\[\])?//g;
    return _short("$name => $type") . ($default eq 'NULL' ? q{} : " = $default");
}

sub _function ($function)
{
    my $name      = $function->{name};
    my $arguments = join ",\n", map { _argument(@{$_}) } @{ $function->{arguments} };
    my $result    = _short($function->{result}) =~ s/, /,\n/gr;
    my $signature = _fill(split /\n/, "$name($arguments)\nRETURNS $result");
    return "### $name\n\n```text\n$signature\n```\n\n" . _prose($name, $function->{comment}) . "\n";
}

sub _relation ($relation)
{
    my $name = $relation->{name};
    my @rows =
      map { "| `$_->[0]` | " . _short($_->[1]) . ' | ' . _prose("$name.$_->[0]", $_->[2]) . " |\n" }
      @{ $relation->{columns} };
    return join q{}, "### $name\n\n", _prose($name, $relation->{comment}),
      "\n\n| Column | Type | |\n|---|---|---|\n", @rows;
}

sub _setting ($setting)
{
    my ($name, $default, $context, $comment) = @{$setting}{qw(name boot_val context comment)};
    my $when = $WHEN{$context} // '`SET`';
    return "| `$name` | $default | $when | " . _prose($name, $comment) . " |\n";
}

sub _index (@entries)
{
    return join(",\n", map { "[$_->{name}](#" . ($_->{name} =~ tr/.//dr) . ')' } @entries) . "\n";
}

sub reference ($node)
{
    my @functions = _rows($node, $FUNCTIONS);
    my @relations = _rows($node, $RELATIONS);
    my @views     = grep { $_->{kind} eq 'v' } @relations;
    my @types     = grep { $_->{kind} eq 'c' } @relations;
    return join "\n", $HEAD,
      "## Functions\n", _index(@functions), (map { _function($_) } @functions),
      "## Views\n",     _index(@views), (map { _relation($_) } @views),
      "## Types\n", (map { _relation($_) } @types),
      "## Settings\n", join q{}, "| Setting | Default | Changed by | |\n|---|---|---|---|\n",
      map { _setting($_) } _rows($node, $SETTINGS);
}

1;
