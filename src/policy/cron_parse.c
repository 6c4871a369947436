/* Reads a schedule: five cron fields, a word such as @daily, or an interval. */
#include "postgres.h"

#include "common/int.h"
#include "lib/stringinfo.h"
#include "utils/datetime.h"

#include "base/errors.h"
#include "policy/ascii.h"
#include "policy/cron.h"

#define MAX_SCHEDULE_BYTES 1024
#define MIN_NAME_LETTERS 3

#define SCHEDULE_HINT                                                                              \
    "Write minute, hour, day of month, month and day of week, as in '30 9 * * mon-fri'; or "       \
    "@hourly, @daily, @weekly, @monthly or @yearly; or an interval, as in '10 seconds'."

static const char *const month_names[] = {"january",  "february", "march",  "april",     "may",
                                          "june",     "july",     "august", "september", "october",
                                          "november", "december", NULL};
static const char *const weekday_names[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                            "thursday", "friday", "saturday", NULL};

typedef struct FieldKind
{
    const char *name;
    int first;
    int last;
    int count; /* of distinct values: 7 is Sunday again */
    const char *const *names;
    const char *examples;
} FieldKind;

static const FieldKind kinds[CRON_FIELDS] = {
    [CRON_MINUTE] = {"minute", 0, 59, 60, NULL, "0,30 or 10-20 or */15"},
    [CRON_HOUR] = {"hour", 0, 23, 24, NULL, "6,18 or 9-17 or */4"},
    [CRON_DAY] = {"day-of-month", 1, 31, 31, NULL, "1,15 or 1-7 or */2"},
    [CRON_MONTH] = {"month", 1, 12, 12, month_names, "jan,jul or 6-8 or */3"},
    [CRON_WEEKDAY] = {"day-of-week", 0, 7, 7, weekday_names, "sat,sun or mon-fri or 1-5"},
};

static const struct
{
    const char *word;
    const char *fields;
} shorthands[] = {
    {"hourly", "0 * * * *"},   {"daily", "0 0 * * *"},   {"midnight", "0 0 * * *"},
    {"weekly", "0 0 * * 0"},   {"monthly", "0 0 1 * *"}, {"yearly", "0 0 1 1 *"},
    {"annually", "0 0 1 1 *"},
};

/* Lower case, with one space between fields and none in "1, 15" or "mon - fri". */
static char *
tidy(const char *expression)
{
    StringInfoData out;

    initStringInfo(&out);
    for (const char *c = expression; *c != '\0'; c++)
    {
        if (ascii_is_space(*c))
            continue;
        if (out.len > 0 && ascii_is_space(c[-1]) && !ascii_is_one_of(*c, ",/") &&
            !(*c == '-' && ascii_is_space(c[1])) && !ascii_is_one_of(out.data[out.len - 1], ",-/"))
            appendStringInfoChar(&out, ' ');
        appendStringInfoChar(&out, ascii_lower(*c));
    }
    return out.data;
}

/* Each reader moves the cursor past what it read. This one gives -1 for no number. */
static int
read_number(const char **cursor)
{
    int number = -1;

    for (; ascii_is_digit(**cursor); (*cursor)++)
        number = Min(Max(number, 0) * 10 + **cursor - '0', 1000);
    return number;
}

/* A number, or enough of a name: "tue", "tues", "tuesday". -1 if it is neither, or out of range. */
static int
read_value(const char **cursor, const FieldKind *kind)
{
    const char *start = *cursor;

    while (ascii_is_letter(**cursor))
        (*cursor)++;

    size_t letters = *cursor - start;
    if (letters == 0)
    {
        int number = read_number(cursor);
        return number >= kind->first && number <= kind->last ? number : -1;
    }
    for (int i = 0; letters >= MIN_NAME_LETTERS && kind->names && kind->names[i] != NULL; i++)
        if (strncmp(kind->names[i], start, letters) == 0)
            return kind->first + i;
    return -1;
}

static bool
read_sign(const char **cursor, const char *signs)
{
    bool found = ascii_is_one_of(**cursor, signs);

    *cursor += found;
    return found;
}

/* One item of a list, or 0 if it is bad. A range may wrap around, as fri-mon does. */
static uint64
read_item(const char **cursor, const FieldKind *kind)
{
    int from = kind->first;
    int to = kind->last;

    if (!read_sign(cursor, "*?"))
    {
        from = read_value(cursor, kind);
        if (read_sign(cursor, "-"))
            to = read_value(cursor, kind);
        else if (**cursor != '/')
            to = from;
    }

    int step = read_sign(cursor, "/") ? read_number(cursor) : 1;
    uint64 set = 0;

    if (from < 0 || to < 0 || step < 1 || step > kind->count)
        return 0;
    for (int value = from; value <= (to < from ? to + kind->count : to); value += step)
        set |= UINT64CONST(1) << (kind->first + (value - kind->first) % kind->count);
    return set;
}

static uint64
parse_field(const char *field, const FieldKind *kind)
{
    const char *cursor = field;
    uint64 set = 0;
    uint64 item;

    do
    {
        item = read_item(&cursor, kind);
        set |= item;
    } while (item != 0 && read_sign(&cursor, ","));
    if (item == 0 || *cursor != '\0')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               psprintf("Use *, or values from %d to %d and steps of at most %d, as in %s.",
                        kind->first, kind->last, kind->count, kind->examples),
               "invalid %s field \"%s\" in schedule", kind->name, field);
    return set;
}

static bool
ever_fires(const Cron *cron)
{
    for (int month = 1; month <= MONTHS_PER_YEAR; month++)
    {
        uint64 days = (UINT64CONST(2) << day_tab[1][month - 1]) - 1;

        if ((cron->sets[CRON_MONTH] >> month & 1) && (cron->sets[CRON_DAY] & days))
            return true;
    }
    return cron->either_day;
}

static void
parse_fields(Cron *cron, const char *source)
{
    char *fields[CRON_FIELDS];
    int count = 0;

    for (const char *c = source; *c != '\0'; count++)
    {
        size_t length = strcspn(c, " ");

        if (count < CRON_FIELDS)
            fields[count] = pnstrdup(c, length);
        c += length + (c[length] == ' ');
    }
    if (count != CRON_FIELDS)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, SCHEDULE_HINT,
               "schedule \"%s\" must have 5 fields, not %d", source, count);
    for (int i = 0; i < CRON_FIELDS; i++)
        cron->sets[i] = parse_field(fields[i], &kinds[i]);
    cron->either_day = !ascii_is_one_of(fields[CRON_DAY][0], "*?") &&
                       !ascii_is_one_of(fields[CRON_WEEKDAY][0], "*?");
    if (!ever_fires(cron))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Choose an earlier day or another month.",
               "schedule never fires: day-of-month field \"%s\" names no day of month \"%s\"",
               fields[CRON_DAY], fields[CRON_MONTH]);
}

/* The server's parser, called below interval_in so that the refusal can be ours. */
static int64
parse_interval(const char *source)
{
    char buffer[MAX_SCHEDULE_BYTES];
    char *parts[MAXDATEFIELDS];
    int types[MAXDATEFIELDS];
    int count;
    int type;
    struct pg_itm_in span = {0};
    int64 length;

    if (ParseDateTime(source, buffer, sizeof(buffer), parts, types, MAXDATEFIELDS, &count) != 0 ||
        DecodeInterval(parts, types, count, INTERVAL_FULL_RANGE, &type, &span) != 0 ||
        type != DTK_DELTA || pg_mul_s64_overflow(span.tm_mday, USECS_PER_DAY, &length) ||
        pg_add_s64_overflow(length, span.tm_usec, &length))
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, SCHEDULE_HINT,
               "invalid interval \"%s\" in schedule", source);
    if (span.tm_mon != 0 || span.tm_year != 0)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Use @monthly or @yearly, or five fields, as in '0 0 1 */3 *'.",
               "interval \"%s\" has no fixed length", source);
    if (length < USECS_PER_SEC || length > 366 * USECS_PER_DAY)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, "Use an interval from '1 second' to '366 days'.",
               "interval \"%s\" is out of range for a schedule", source);
    return length;
}

/* "10 seconds", "90s" or "00:00:10". A bare number, "9:30" or "09:30:00" may mean other things. */
static bool
is_interval(const char *source)
{
    const char *unit = source + strspn(source, "-0123456789.");

    if (unit == source || strpbrk(source, "*?") != NULL)
        return false;
    if (*unit == ':')
        return source + strspn(source, "0") == unit && strchr(unit + 1, ':') != NULL;
    return ascii_is_letter(unit[*unit == ' ']);
}

Cron *
cron_parse(const char *expression)
{
    if (strnlen(expression, MAX_SCHEDULE_BYTES + 1) > MAX_SCHEDULE_BYTES)
        refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Use ranges and steps in place of long lists.",
               "schedule is longer than %d bytes", MAX_SCHEDULE_BYTES);

    for (const char *c = expression; *c != '\0'; c++)
        if (IS_HIGHBIT_SET(*c))
            refuse(ERRCODE_INVALID_PARAMETER_VALUE,
                   "Type it again: pasted text may hold a no-break space, a dash or curly quotes.",
                   "character %d of the schedule is not ASCII", (int) (c - expression) + 1);

    Cron *cron = palloc0(sizeof(Cron));
    const char *source = tidy(expression);
    const char *word = source + (source[0] == '@');

    for (size_t i = 0; i < lengthof(shorthands); i++)
        if (strcmp(word, shorthands[i].word) == 0)
            source = shorthands[i].fields;
    if (strncmp(word, "every ", 6) == 0)
        source = ascii_is_letter(word[6]) ? psprintf("1 %s", word + 6) : word + 6;

    if (source[0] == '@')
        refuse(ERRCODE_INVALID_PARAMETER_VALUE, SCHEDULE_HINT, "unknown schedule \"%s\"", source);
    if (is_interval(source))
        cron->interval = parse_interval(source);
    else if (strchr(source, ':') != NULL && strchr(source, ' ') == NULL)
        refuse(ERRCODE_INVALID_PARAMETER_VALUE,
               "Write '30 9 * * *' for each day at 9:30, or '9 hours 30 minutes' for an interval.",
               "schedule \"%s\" could be a time of day or an interval", source);
    else
        parse_fields(cron, source);
    return cron;
}
