/* Character tests for scanners. Unlike <ctype.h>, they mean the same in every locale. */
#ifndef DLQ_POLICY_ASCII_H
#define DLQ_POLICY_ASCII_H

static inline bool
ascii_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool
ascii_is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static inline bool
ascii_is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static inline bool
ascii_is_letter(char c)
{
    return ascii_is_lower(c) || ascii_is_upper(c);
}

static inline bool
ascii_is_alnum(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c);
}

static inline bool
ascii_is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline char
ascii_lower(char c)
{
    return (char) (ascii_is_upper(c) ? c - 'A' + 'a' : c);
}

static inline bool
ascii_is_hex(char c)
{
    return ascii_is_digit(c) || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'f');
}

static inline bool
ascii_is_one_of(char c, const char *set)
{
    for (; *set != '\0'; set++)
        if (*set == c)
            return true;
    return false;
}

/* Are these bytes the given lower-case word, in any case? */
static inline bool
ascii_is_word(const char *data, size_t length, const char *word)
{
    for (size_t i = 0; i < length; i++)
        if (word[i] == '\0' || ascii_lower(data[i]) != word[i])
            return false;
    return word[length] == '\0';
}

/* The same for a list of words that ends in NULL. */
static inline bool
ascii_is_any_word(const char *data, size_t length, const char *const *words)
{
    for (; *words != NULL; words++)
        if (ascii_is_word(data, length, *words))
            return true;
    return false;
}

/* A copy without the white space at either end. */
static inline char *
ascii_trim(const char *string)
{
    const char *end = string + strlen(string);

    while (ascii_is_space(*string))
        string++;
    while (end > string && ascii_is_space(end[-1]))
        end--;
    return pnstrdup(string, end - string);
}

#endif
