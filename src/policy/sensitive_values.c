/* Finds e-mail addresses, card numbers, tokens and values that PostgreSQL cut short. */
#include "postgres.h"

#include "base/uuid.h"
#include "policy/ascii.h"
#include "policy/sensitive.h"

#define MIN_CARD_DIGITS 13
#define MAX_CARD_DIGITS 19
#define MAX_GROUP_DIGITS 6
#define MIN_HASH_DIGITS 24

/* Credentials that announce themselves, and the least that must follow the prefix. */
static const struct
{
    const char *prefix;
    int rest;
} token_kinds[] = {
    {"sk_live_", 1}, {"sk_test_", 1}, {"rk_live_", 1},    {"rk_test_", 1},
    {"whsec_", 1},   {"tok_", 8},     {"sk-", 20},        {"eyJ", 10},
    {"ghp_", 8},     {"gho_", 8},     {"ghs_", 8},        {"ghu_", 8},
    {"ghr_", 8},     {"glpat-", 8},   {"xoxb-", 8},       {"xoxp-", 8},
    {"xoxa-", 8},    {"xapp-", 8},    {"AKIA", 16},       {"ASIA", 16},
    {"AIza", 30},    {"ya29.", 16},   {"SG.", 30},        {"npm_", 30},
    {"shpat_", 16},  {"hvs.", 20},    {"github_pat_", 8}, {"hooks.slack.com/services/", 8},
};

static bool
is_token_char(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "_-.+/=~%");
}

static bool
is_domain_char(char c)
{
    return ascii_is_alnum(c) || IS_HIGHBIT_SET(c) || c == '-' || c == '.';
}

static bool
is_mailbox_char(char c)
{
    return is_domain_char(c) || ascii_is_one_of(c, "_+%");
}

static int
skip(const Marks *marks, int position, bool (*belongs)(char))
{
    while (position < marks->length && belongs(marks->text[position]))
        position++;
    return position;
}

/* A full stop at the end belongs to the sentence. */
static int
skip_to_stop(const Marks *marks, int start, bool (*belongs)(char))
{
    int end = skip(marks, start, belongs);

    while (end > start && marks->text[end - 1] == '.')
        end--;
    return end;
}

/* The mailbox reaches back no further than floor. */
static void
mark_address(Marks *marks, int floor, int at_sign, int domain)
{
    int start = at_sign;
    int end = skip_to_stop(marks, domain, is_domain_char);
    bool named = false; /* unlike "worker@1.2.3" */

    for (int i = domain + 1; i + 1 < end; i++)
        named |= marks->text[i] == '.' && !ascii_is_digit(marks->text[i + 1]);
    while (start > floor &&
           (is_mailbox_char(marks->text[start - 1]) ||
            (marks->text[start - 1] == '\'' && ascii_is_letter(marks_at(marks, start - 2)))))
        start--;
    if (named && (start < at_sign || marks_at(marks, start - 1) == '"'))
        marks_hide(marks, start, end);
}

static void
mark_userinfo(Marks *marks, int start)
{
    int end = start;

    for (int i = start; i < marks->length; i++)
    {
        if (ascii_is_space(marks->text[i]) || ascii_is_one_of(marks->text[i], "/\""))
            break;
        if (marks->text[i] == '@')
            end = i;
    }
    marks_hide(marks, start, end);
}

/* "Failing row contains (1, 4111 1111 11...)": too little is left to tell what it was. */
static void
mark_cut_tail(Marks *marks, int dots)
{
    int start = dots;

    for (char c; (c = marks_at(marks, start - 1)) != '\0'; start--)
        if (!is_token_char(c) && !is_mailbox_char(c) && c != '@' &&
            !(c == ' ' && ascii_is_digit(marks_at(marks, start - 2))))
            break;
    marks_hide(marks, start, dots);
}

/* "JSON data, line 1: ...ter2", "b": x": the same at the other end. */
static int
mark_cut_head(Marks *marks, int start)
{
    int end = start;

    while (end < marks->length && !ascii_is_one_of(marks->text[end], "\"\n"))
        end++;
    marks_hide(marks, start, end);
    return end;
}

/* From "-----BEGIN ". Returns where to go on. */
static int
mark_private_key(Marks *marks, int header)
{
    static const char label[] = "PRIVATE KEY-----";
    int start = header + (int) strlen("-----BEGIN ");

    if (!marks_has(marks, start, label))
        start = skip(marks, start, ascii_is_upper) + 1; /* "RSA " */
    if (!marks_has(marks, start, label))
        return header + 1;
    start += (int) strlen(label);

    int end = start;

    while (end < marks->length && !marks_has(marks, end, "-----END"))
        end++;
    marks_hide(marks, start, end);
    return end;
}

static void
mark_by_punctuation(Marks *marks)
{
    int floor = 0;

    for (int i = 0; i < marks->length; i++)
    {
        char c = marks->text[i];

        if (c == '@' || (c == '%' && marks_has(marks, i, "%40")))
        {
            mark_address(marks, floor, i, c == '@' ? i + 1 : i + 3);
            floor = i;
        }
        else if (c == ':' && marks_has(marks, i, "://"))
            mark_userinfo(marks, i + 3);
        else if (c == ':' && ascii_is_digit(marks_at(marks, i - 1)) && marks_has(marks, i, ": ..."))
            i = mark_cut_head(marks, i + 5) - 1;
        else if (c == '.' && (marks_has(marks, i, "...,") || marks_has(marks, i, "...)")))
            mark_cut_tail(marks, i);
        else if (c == '-' && marks_has(marks, i, "-----BEGIN "))
            i = mark_private_key(marks, i) - 1;
    }
}

/* Timestamps and most serial numbers start with digits that no card network uses. */
static bool
is_issued(const char *digits, int count)
{
    int prefix = (digits[0] - '0') * 10 + digits[1] - '0';

    if (prefix == 34 || prefix == 37)
        return count == 15;
    if (prefix >= 30 && prefix <= 39)
        return count == 14 || count == 16 || (count == 19 && prefix == 35);
    if (prefix >= 40 && prefix <= 49)
        return count == 13 || count == 16 || count == 19;
    if ((prefix >= 22 && prefix <= 27) || (prefix >= 51 && prefix <= 55) || prefix == 81)
        return count == 16;
    return prefix >= 50 && prefix <= 69 && count >= 16;
}

static bool
passes_luhn(const char *digits, int count)
{
    int sum = 0;

    for (int i = 0; i < count; i++)
    {
        int term = (digits[count - 1 - i] - '0') * (1 + i % 2);
        sum += term > 9 ? term - 9 : term;
    }
    return sum % 10 == 0;
}

/* Where the next group of a card number's digits would start. */
static int
skip_card_gap(const Marks *marks, int position, int group_length)
{
    /* The no-break, thin and narrow spaces of a number pasted from a page, in UTF-8. */
    static const char *const spaces[] = {"\xc2\xa0", "\xe2\x80\x89", "\xe2\x80\xaf"};
    int end = position;

    for (size_t i = 0; i < lengthof(spaces); i++)
        if (marks_has(marks, position, spaces[i]))
            return position + (int) strlen(spaces[i]);

    /* Between short groups only, so that no decimal is taken for a card. */
    if (marks_at(marks, position) == '.' && group_length <= MAX_GROUP_DIGITS &&
        skip(marks, position + 1, ascii_is_digit) <= position + 1 + MAX_GROUP_DIGITS)
        return position + 1;
    while (end < position + 3 && ascii_is_one_of(marks_at(marks, end), " -"))
        end++;
    return end;
}

/* Tries each end of a group of digits, as an expiry date or an amount may follow the number. */
static void
mark_card(Marks *marks, int start)
{
    char digits[MAX_CARD_DIGITS];
    int count = 0;

    for (int group = start;;)
    {
        int end = skip(marks, group, ascii_is_digit);

        if (end == group || count + (end - group) > MAX_CARD_DIGITS)
            return;
        memcpy(digits + count, marks->text + group, end - group);
        count += end - group;
        if (count >= MIN_CARD_DIGITS && is_issued(digits, count) && passes_luhn(digits, count))
            marks_hide(marks, start, end);
        if (end - group < 4)
            return;
        group = skip_card_gap(marks, end, end - group);
    }
}

/* The end of a UUID or a hash that starts here, whose digits mean nothing; else start. */
static int
skip_hex_id(const Marks *marks, int start)
{
    int end = skip(marks, start, ascii_is_hex);

    if (end - start >= MIN_HASH_DIGITS)
        return end;
    if (end - start != 8)
        return start;
    for (int i = 8; i < UUID_TEXT_LEN; i++)
    {
        char c = marks_at(marks, start + i);
        if (i <= 23 && i % 5 == 3 ? c != '-' : !ascii_is_hex(c))
            return start;
    }
    return start + UUID_TEXT_LEN;
}

static void
mark_cards_in_word(Marks *marks, int start, int end)
{
    for (int i = start; i < end; i++)
    {
        if (!ascii_is_digit(marks->text[i]) || ascii_is_digit(marks_at(marks, i - 1)))
            continue;
        if (marks_at(marks, i - 1) != '.' || !ascii_is_digit(marks_at(marks, i - 2)))
            mark_card(marks, i);
    }
}

/* Two letters rule out nearly every word. */
static bool
may_start_token(const Marks *marks, int start)
{
    static uint32 kinds_with[2][256];
    static bool ready;

    StaticAssertStmt(lengthof(token_kinds) <= 32, "each kind needs a bit");
    for (size_t i = 0; !ready && i < lengthof(token_kinds); i++)
        for (int at = 0; at < 2; at++)
            kinds_with[at][(uint8) token_kinds[i].prefix[at]] |= 1U << i;
    ready = true;
    return (kinds_with[0][(uint8) marks->text[start]] &
            kinds_with[1][(uint8) marks_at(marks, start + 1)]) != 0;
}

/* The end of the token that starts here, or start. */
static int
mark_prefixed_token(Marks *marks, int start)
{
    for (size_t i = 0; i < lengthof(token_kinds); i++)
    {
        const char *prefix = token_kinds[i].prefix;

        if (!marks_has(marks, start, prefix))
            continue;

        int rest = start + (int) strlen(prefix);
        int end = rest;

        while (end < rest + token_kinds[i].rest && is_token_char(marks_at(marks, end)))
            end++;
        if (end < rest + token_kinds[i].rest)
            return start;
        end = skip_to_stop(marks, start, is_token_char);
        marks_hide(marks, start, end);
        return end;
    }
    return start;
}

/* The credential after "Bearer" or "Basic", which are ordinary words too. */
static void
mark_after_scheme(Marks *marks, int scheme, int scheme_end)
{
    static const char *const prose[] = {"token", "tokens", "auth", "authentication", NULL};
    bool bearer = ascii_is_word(marks->text + scheme, scheme_end - scheme, "bearer");

    if (!bearer && !ascii_is_word(marks->text + scheme, scheme_end - scheme, "basic"))
        return;

    int start = skip(marks, scheme_end, ascii_is_space);
    if (start == scheme_end)
        return;

    int end = skip_to_stop(marks, start, is_token_char);
    if (bearer ? !ascii_is_any_word(marks->text + start, end - start, prose)
               : end - start >= 8 && skip(marks, start + 1, ascii_is_lower) < end)
        marks_hide(marks, start, end);
}

static void
mark_by_word(Marks *marks)
{
    int token_end = 0;

    for (int start = 0; start < marks->length; start++)
    {
        if (!ascii_is_alnum(marks->text[start]))
            continue;

        int end = skip_hex_id(marks, start);
        if (end == start)
        {
            end = skip(marks, start, ascii_is_alnum);
            if (start >= token_end && may_start_token(marks, start))
                token_end = mark_prefixed_token(marks, start);
            mark_after_scheme(marks, start, end);
            mark_cards_in_word(marks, start, end);
        }
        start = end - 1;
    }
}

void
sensitive_mark_values(Marks *marks)
{
    mark_by_punctuation(marks);
    mark_by_word(marks);
}
