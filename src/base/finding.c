/* The stored names of findings. */
#include "postgres.h"

#include "base/finding.h"

static const char *const names[] = {
    [FINDING_PROVED] = "proved",         [FINDING_MISSING] = "missing",
    [FINDING_DOUBLED] = "doubled",       [FINDING_DIFFERENT] = "different",
    [FINDING_UNANSWERED] = "unanswered",
};

const char *
finding_name(Finding finding)
{
    return names[finding];
}

Finding
finding_parse(const char *name)
{
    for (size_t i = FINDING_PROVED; name != NULL && i < lengthof(names); i++)
        if (strcmp(name, names[i]) == 0)
            return (Finding) i;
    return FINDING_NONE;
}
