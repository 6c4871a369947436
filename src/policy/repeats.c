/* A set of hidden values, kept sorted and walked like a trie. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/json.h"

#include "policy/ascii.h"
#include "policy/repeats.h"

/* A shorter value counts only as a whole word: a PIN of 123 is not repeated in order 41235. */
#define MIN_EMBEDDED_BYTES 6

/* So much of a value's start gives it away. This also bounds the work that a miss can cost. */
#define TELLING_BYTES 32

static void
add_form(Repeats *repeats, const char *form, int length)
{
    char *copy = pnstrdup(form, length);

    for (char *c = copy; *c != '\0'; c++)
        *c = ascii_lower(*c);
    if (repeats->count == repeats->capacity)
    {
        repeats->capacity = Max(2 * repeats->capacity, 16);
        Size size = repeats->capacity * sizeof(char *);
        repeats->values = (char **) (repeats->count > 0 ? repalloc((void *) repeats->values, size)
                                                        : palloc(size));
    }
    repeats->values[repeats->count++] = copy;
    repeats->first_bytes[(uint8) copy[0]] = true;
    repeats->sorted = false;
}

static bool
is_url_safe(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-._~");
}

static void
write_doubled(StringInfo form, const char *value, const char *doubled)
{
    for (const char *c = value; *c != '\0'; c++)
    {
        if (ascii_is_one_of(*c, doubled))
            appendStringInfoCharMacro(form, *c);
        appendStringInfoCharMacro(form, *c);
    }
}

static void
write_url_encoded(StringInfo form, const char *value, const char *space)
{
    for (const char *c = value; *c != '\0'; c++)
    {
        if (is_url_safe(*c))
            appendStringInfoCharMacro(form, *c);
        else if (*c == ' ')
            appendStringInfoString(form, space);
        else
            appendStringInfo(form, "%%%02x", (uint8) *c);
    }
}

/* Adds what was written, unless it is the value itself, and empties the buffer. */
static void
add_written(Repeats *repeats, StringInfo form, const char *value)
{
    if (strcmp(form->data, value) != 0)
        add_form(repeats, form->data, form->len);
    resetStringInfo(form);
}

static void
add_escaped_forms(Repeats *repeats, const char *value)
{
    StringInfoData form;

    initStringInfo(&form);
    escape_json(&form, value);
    if (form.len != (int) strlen(value) + 2)
        add_form(repeats, form.data + 1, form.len - 2);
    resetStringInfo(&form);
    write_doubled(&form, value, "'\\");
    add_written(repeats, &form, value);
    write_doubled(&form, value, "\"\\");
    add_written(repeats, &form, value);
    write_url_encoded(&form, value, "%20");
    add_written(repeats, &form, value);
    if (strchr(value, ' ') != NULL)
    {
        write_url_encoded(&form, value, "+");
        add_written(repeats, &form, value);
    }
    pfree(form.data);
}

void
repeats_add(Repeats *repeats, const char *value, int length)
{
    while (length > 0 && ascii_is_space(value[length - 1]))
        length--;
    for (; length > 0 && ascii_is_space(*value); length--)
        value++;
    if (length == 0)
        return;
    add_form(repeats, value, length);
    for (int i = 0; i < length; i++)
    {
        if (!is_url_safe(value[i]))
        {
            add_escaped_forms(repeats, repeats->values[repeats->count - 1]);
            break;
        }
    }
}

/* The first of values[low, high), which agree before depth, whose byte there is at least byte. */
static int
lower_bound(const Repeats *repeats, int low, int high, int depth, int byte)
{
    while (low < high)
    {
        int middle = low + (high - low) / 2;

        if ((uint8) repeats->values[middle][depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Would a cut before this position split a word or a number? */
static bool
splits_word(const Marks *marks, int position)
{
    char before = marks_at(marks, position - 1);
    char after = marks_at(marks, position);

    if (before == '.')
        return ascii_is_digit(after) && ascii_is_digit(marks_at(marks, position - 2));
    return ascii_is_alnum(before) && ascii_is_alnum(after);
}

/* The end of the longest repeat that starts here, or start. */
static int
repeat_end(const Repeats *repeats, const Marks *marks, int start)
{
    bool starts_word = !splits_word(marks, start);
    int found = start;
    int low = 0;
    int high = repeats->count;

    for (int end = start + 1; end <= marks->length && marks->text[end - 1] != '\0'; end++)
    {
        int length = end - start;
        int byte = (uint8) ascii_lower(marks->text[end - 1]);

        low = lower_bound(repeats, low, high, length - 1, byte);
        high = lower_bound(repeats, low, high, length - 1, byte + 1);
        if (low == high)
            break;

        bool whole = repeats->values[low][length] == '\0';
        bool cut_short = !repeats->never_cut && marks_has(marks, end, "...");

        if (length >= TELLING_BYTES ||
            ((whole || cut_short) &&
             (length >= MIN_EMBEDDED_BYTES || (starts_word && !splits_word(marks, end)))))
            found = end;
    }
    return found;
}

void
repeats_mark(Repeats *repeats, Marks *marks)
{
    if (repeats->count == 0)
        return;
    if (!repeats->sorted)
        qsort((void *) repeats->values, repeats->count, sizeof(char *), pg_qsort_strcmp);
    repeats->sorted = true;
    for (int start = 0; start < marks->length; start++)
    {
        if (!repeats->first_bytes[(uint8) ascii_lower(marks->text[start])])
            continue;
        CHECK_FOR_INTERRUPTS();

        /* Another value may start inside this one's tail. */
        int end = repeat_end(repeats, marks, start);
        marks_hide(marks, start, end);
        start = Max(start, end - TELLING_BYTES);
    }
}
