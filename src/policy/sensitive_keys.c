/* Tells secret-looking keys, and finds their values in text. */
#include "postgres.h"

#include "policy/ascii.h"
#include "policy/sensitive.h"

#define MAX_KEY_LETTERS 128
#define MAX_COLUMN_LIST_BYTES 512

/* These may end a longer word, as in PGPASSWORD. */
static const char *const secret_endings[] = {
    "password",      "passwd",        "passphrase",   "passcode",       "secret",
    "token",         "apikey",        "accesskey",    "privatekey",     "secretkey",
    "signingkey",    "encryptionkey", "credential",   "authorization",  "authorisation",
    "cookie",        "sessionid",     "sessionkey",   "cardnumber",     "creditcard",
    "accountnumber", "routingnumber", "securitycode", "socialsecurity", NULL};

/* These must stand alone: "shipping" holds no PIN. */
static const char *const secret_words[] = {"pwd",  "pass", "pin",    "cvv",      "cvc",
                                           "ssn",  "iban", "pan",    "otp",      "jwt",
                                           "auth", "sig",  "cardno", "ccnumber", NULL};

/* A key that ends in one of these only describes a secret: token_type, password_changed_at. */
static const char *const harmless_endings[] = {"type",   "count",  "length", "at",
                                               "amount", "status", NULL};

/* A key's letters in lower case, and where its words start, however they were set apart. */
typedef struct Words
{
    char letters[MAX_KEY_LETTERS];
    bool starts[MAX_KEY_LETTERS + 1];
    int length;
    int last;
} Words;

static void
split_words(const char *key, int length, Words *words)
{
    words->length = words->last = 0;
    for (int i = Max(length - MAX_KEY_LETTERS, 0); i < length; i++)
    {
        if (!ascii_is_letter(key[i]))
            continue;

        bool starts = i == 0 || !ascii_is_letter(key[i - 1]) ||
                      (ascii_is_upper(key[i]) && (ascii_is_lower(key[i - 1]) ||
                                                  (i + 1 < length && ascii_is_lower(key[i + 1]))));
        if (starts)
            words->last = words->length;
        words->starts[words->length] = starts;
        words->letters[words->length++] = ascii_lower(key[i]);
    }
    words->starts[words->length] = true;
}

/* Does a listed word, or its plural, run from here to the end of one of the key's words? */
static bool
has_word_at(const Words *words, int start, const char *const *list)
{
    for (; *list != NULL; list++)
    {
        const char *rest = *list;
        int end = start;

        while (*rest != '\0' && end < words->length && words->letters[end] == *rest)
        {
            rest++;
            end++;
        }
        if (*rest == '\0' &&
            (words->starts[end] || (words->letters[end] == 's' && words->starts[end + 1])))
            return true;
    }
    return false;
}

bool
sensitive_is_key(const char *key, int length)
{
    Words words;

    split_words(key, length, &words);
    for (int i = 0; i + 3 <= words.length; i++)
        if ((words.starts[i] && has_word_at(&words, i, secret_words)) ||
            (i + 5 <= words.length && has_word_at(&words, i, secret_endings)))
            return !ascii_is_any_word(words.letters + words.last, words.length - words.last,
                                      harmless_endings);
    return false;
}

static bool
is_key_char(char c)
{
    return ascii_is_alnum(c) || c == '_' || c == '-';
}

static int
skip_any(const Marks *marks, int position, const char *set)
{
    while (ascii_is_one_of(marks_at(marks, position), set))
        position++;
    return position;
}

static int
skip_until(const Marks *marks, int position, const char *set)
{
    while (position < marks->length && !ascii_is_one_of(marks->text[position], set))
        position++;
    return position;
}

/* The closing quote, or the end of a text that was cut. */
static int
quoted_end(const Marks *marks, int position, char quote)
{
    for (; position < marks->length; position++)
    {
        char c = marks->text[position];

        if (c == '\\' || (c == quote && marks_at(marks, position + 1) == quote))
            position++;
        else if (c == quote)
            return position;
    }
    return marks->length;
}

/* The same for JSON inside a string or a row, whose quotes are \" or "". */
static int
requoted_end(const Marks *marks, int position, const char *quote)
{
    while (position < marks->length &&
           !(marks_has(marks, position, quote) && marks_at(marks, position - 1) != '\\'))
        position++;
    return position;
}

static int
nested_end(const Marks *marks, int position)
{
    for (int depth = 0; position < marks->length; position++)
    {
        char c = marks->text[position];

        if (c == '"' && marks_at(marks, position - 1) != '\\')
            position = quoted_end(marks, position + 1, c);
        else if (c == '{' || c == '[')
            depth++;
        else if ((c == '}' || c == ']') && --depth == 0)
            return position + 1;
    }
    return marks->length;
}

/* A password may hold any punctuation, so only what trails it is left out. */
static int
bare_end(const Marks *marks, int start)
{
    static const char *const schemes[] = {"basic", "bearer", "digest", "token", "apikey", NULL};
    int end = skip_until(marks, start, " \t\r\n&\"");

    if (ascii_is_any_word(marks->text + start, end - start, schemes))
        return skip_until(marks, end, "\r\n\"");
    while (marks_has(marks, end - 1, "; ") && is_key_char(marks_at(marks, end + 1)))
        end = skip_until(marks, end + 1, " \t\r\n\""); /* more cookies */
    while (end > start && ascii_is_one_of(marks->text[end - 1], ",;.)}'\\"))
        end--;
    return end;
}

/* Hides the value that starts here, and returns its end. */
static int
mark_value(Marks *marks, int start, const char *key_quote)
{
    char c = marks_at(marks, start);
    int end;

    if (key_quote != NULL && key_quote[1] != '\0' && marks_has(marks, start, key_quote))
    {
        start += 2;
        end = requoted_end(marks, start, key_quote);
    }
    else if (c == '"' || c == '\'')
        end = quoted_end(marks, ++start, c);
    else if (c == '{' || c == '[')
        end = nested_end(marks, start);
    else
        end = key_quote != NULL ? skip_until(marks, start, ",}]\r\n") : bare_end(marks, start);
    marks_hide(marks, start, end);
    return end;
}

static const char *
quote_at(const Marks *marks, int position)
{
    static const char *const quotes[] = {"\\\"", "\"\"", "\"", "'"};

    for (size_t i = 0; i < lengthof(quotes); i++)
        if (marks_has(marks, position, quotes[i]))
            return quotes[i];
    return NULL;
}

/* key=value, key: value and key => value. Returns where to go on. */
static int
mark_pair(Marks *marks, int key, int key_end)
{
    const char *quote = quote_at(marks, key_end);
    int sign = skip_any(marks, key_end + (quote != NULL ? (int) strlen(quote) : 0), " \t");

    if (marks_at(marks, sign) == ']') /* card[cvc]=123 */
        sign++;
    if (!ascii_is_one_of(marks_at(marks, sign), "=:") || marks_has(marks, sign, "::"))
        return key_end;
    if (marks_at(marks, key - 1) == ' ' && quote != NULL) /* "api key": 1 */
        for (key--; is_key_char(marks_at(marks, key - 1));)
            key--;
    if (!sensitive_is_key(marks->text + key, key_end - key))
        return key_end;

    int value = sign + (ascii_is_one_of(marks_at(marks, sign + 1), "=>") ? 2 : 1);
    return mark_value(marks, skip_any(marks, value, " \t"), quote);
}

/* PostgreSQL quotes nothing in the values of "Key (a, b)=(1, 2) already exists." */
static int
key_values_end(const Marks *marks, int position)
{
    for (; position < marks->length; position++)
        if (marks_has(marks, position, ") already ") || marks_has(marks, position, ") is ") ||
            marks_has(marks, position, ") conflicts ") ||
            (marks->text[position] == ')' && position + 2 >= marks->length))
            break;
    return position;
}

/* (a, b)=(1, 2), from its first parenthesis. Returns where to go on. */
static int
mark_key_values(Marks *marks, int open)
{
    bool secret = false;

    for (int i = open + 1, column = i; i < Min(open + MAX_COLUMN_LIST_BYTES, marks->length); i++)
    {
        if (!ascii_is_one_of(marks->text[i], ",)"))
            continue;
        secret |= sensitive_is_key(marks->text + column, i - column);
        column = i + 1;
        if (marks_has(marks, i, ")=("))
        {
            if (!secret)
                break;

            int end = key_values_end(marks, i + 3);
            marks_hide(marks, i + 3, end);
            return end;
        }
    }
    return open;
}

void
sensitive_mark_pairs(Marks *marks)
{
    if (memchr(marks->text, '=', marks->length) == NULL &&
        memchr(marks->text, ':', marks->length) == NULL)
        return;
    for (int start = 0; start < marks->length;)
    {
        int end = start;

        while (is_key_char(marks_at(marks, end)))
            end++;
        if (end == start)
            start++;
        else if (marks_has(marks, end, " (") &&
                 ascii_is_word(marks->text + start, end - start, "key"))
            start = mark_key_values(marks, end + 1);
        else
            start = mark_pair(marks, start, end);
    }
}
