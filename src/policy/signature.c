/* Groups failures by cause. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "base/digest.h"
#include "policy/ascii.h"
#include "policy/classify.h"
#include "policy/mask.h"
#include "policy/signature.h"

/* Only so much of a pattern counts, as long messages are cut at a place that their values decide.
 */
#define SIGNED_BYTES 512

#define MIN_RANDOM_LETTERS 8

/* What follows one of these is a name, even if it is quoted or has a digit. */
static const char *const object_kinds[] = {
    "constraint", "column",   "table", "relation", "index",  "function",  "procedure",
    "type",       "schema",   "view",  "sequence", "domain", "trigger",   "policy",
    "field",      "database", "enum",  "role",     "server", "parameter", NULL};

static bool
is_word_char(char c)
{
    return ascii_is_alnum(c) || c == '_' || IS_HIGHBIT_SET(c);
}

static bool
is_masked(const char *c)
{
    return *c == MASKED[0] && strncmp(c, MASKED, strlen(MASKED)) == 0;
}

static bool
starts_word(const char *c)
{
    return is_word_char(*c) || is_masked(c) || (*c == '-' && ascii_is_digit(c[1]));
}

/* Joints hold UUIDs, dates, decimals and host names together. */
static const char *
word_end(const char *c)
{
    for (;;)
    {
        if (is_masked(c))
            c += strlen(MASKED);
        else if (is_word_char(*c) ||
                 (ascii_is_one_of(*c, "-.+@") && (is_word_char(c[1]) || is_masked(c + 1))))
            c++;
        else
            return c;
    }
}

/* Has it a digit, a mask, or a random tail like that of cus_NffrFeUfNV? */
static bool
is_value(const char *start, const char *end)
{
    const char *tail = NULL;
    int capitals = 0;

    for (const char *c = start; c < end; c++)
    {
        if (ascii_is_digit(*c) || *c == MASKED[0] || *c == '@')
            return true;
        if (*c == '_')
        {
            tail = c + 1;
            capitals = 0;
        }
        else
            capitals += ascii_is_upper(*c);
    }
    return tail != NULL && end - tail >= MIN_RANDOM_LETTERS && capitals > 1 &&
           capitals < end - tail;
}

/* Just past the closing quote. One that a letter follows is part of the value: 'O'Brien'. */
static const char *
quoted_end(const char *open)
{
    const char *c = open + 1;

    for (; *c != '\0'; c++)
    {
        if ((*c == '\\' && c[1] != '\0') || (*c == *open && c[1] == *open))
            c++;
        else if (*c == *open && !is_word_char(c[1]))
            return c + 1;
    }
    return c;
}

/* Just past the parenthesis that closes this one. */
static const char *
parenthesis_end(const char *c)
{
    for (int depth = 0; *c != '\0'; c++)
    {
        depth += (*c == '(') - (*c == ')');
        if (depth == 0)
            return c + 1;
    }
    return c;
}

/* A list of values is one value, whatever its length. */
static void
put_value(StringInfo pattern)
{
    int end = pattern->len;

    while (end > 0 && ascii_is_one_of(pattern->data[end - 1], " ,:/"))
        end--;
    if (end > 0 && pattern->data[end - 1] == '?')
    {
        pattern->len = end;
        pattern->data[end] = '\0';
    }
    else
        appendStringInfoChar(pattern, '?');
}

/* The end of the value in quotes or parentheses that starts at c, or NULL if none does. */
static const char *
enclosed_end(const char *message, const char *message_end, const char *c)
{
    const char *before = c - Min(c - message, 2);

    if (*c == '(' && strncmp(before, ")=", 2) == 0)
        return parenthesis_end(c);
    if (!ascii_is_one_of(*c, "\"'`") || (c > message && is_word_char(c[-1])))
        return NULL;

    /* PostgreSQL escapes nothing in: invalid input syntax for type integer: "a" or "b" */
    if (*c == '"' && strncmp(before, ": ", 2) == 0 && message_end[-1] == '"')
        return message_end;
    return quoted_end(c);
}

char *
signature_pattern(const char *message)
{
    StringInfoData pattern;
    bool name_follows = false;

    initStringInfo(&pattern);
    if (message == NULL)
        return pattern.data;

    const char *message_end = message + strlen(message);

    for (const char *c = message, *end; c < message_end; c = end)
    {
        bool keep = true;

        if (ascii_is_space(*c))
        {
            end = c + 1;
            if (pattern.len > 0 && end < message_end && !ascii_is_space(*end))
                appendStringInfoChar(&pattern, ' ');
            continue;
        }
        if (starts_word(c))
        {
            end = word_end(c);
            keep = !is_value(c, end) ||
                   (name_follows && ascii_is_letter(*c) && memchr(c, '-', end - c) == NULL);
        }
        else if ((end = enclosed_end(message, message_end, c)) != NULL)
            keep = name_follows && is_word_char(c[1]) && !ascii_is_digit(c[1]);
        else
            end = c + 1;

        if (keep)
            appendBinaryStringInfo(&pattern, c, (int) (end - c));
        else
            put_value(&pattern);
        name_follows = ascii_is_any_word(c, end - c, object_kinds);
    }
    return pattern.data;
}

char *
signature_of(const Step *step, const Failure *failure, const char *masked_message)
{
    char *pattern = signature_pattern(masked_message);
    char *signature = palloc0(SIGNATURE_LEN + 1);

    digest_begin();
    digest_string(step->queue->name);
    digest_string(step->name);
    digest_string(class_name(failure->error_class));
    digest_string(failure->code);
    digest_string(failure->version);
    digest_text(pattern, pg_mbcliplen(pattern, (int) strlen(pattern), SIGNED_BYTES));
    pfree(pattern);

    pg_uuid_t digest = digest_end();

    hex_encode((const char *) digest.data, SIGNATURE_LEN / 2, signature);
    return signature;
}
