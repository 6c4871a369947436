/* Finds what is sensitive by its shape alone: addresses, card numbers, tokens, secret keys. */
#ifndef DLQ_POLICY_SENSITIVE_H
#define DLQ_POLICY_SENSITIVE_H

/* A text, which need not end in NUL, with a flag for each byte that must be hidden. */
typedef struct Marks
{
    const char *text;
    int length;
    bool *hidden;
} Marks;

/* NUL outside the text, so that scanners can look around freely. */
static inline char
marks_at(const Marks *marks, int position)
{
    return (char) (position >= 0 && position < marks->length ? marks->text[position] : '\0');
}

static inline bool
marks_has(const Marks *marks, int position, const char *literal)
{
    for (; *literal != '\0'; literal++, position++)
        if (marks_at(marks, position) != *literal)
            return false;
    return true;
}

static inline void
marks_hide(Marks *marks, int start, int end)
{
    if (end > start)
        memset(marks->hidden + start, true, end - start);
}

/* Both take linear time. */
extern void sensitive_mark_values(Marks *marks);
extern void sensitive_mark_pairs(Marks *marks); /* the values of secret-looking keys */

extern bool sensitive_is_key(const char *key, int length);

#endif
