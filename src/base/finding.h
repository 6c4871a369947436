/* What a probe's answer says about one effect. */
#ifndef DLQ_BASE_FINDING_H
#define DLQ_BASE_FINDING_H

typedef enum Finding
{
    FINDING_NONE,
    FINDING_PROVED,
    FINDING_MISSING,
    FINDING_DOUBLED,
    FINDING_DIFFERENT,
    FINDING_UNANSWERED
} Finding;

/* FINDING_NONE has no name, and is what NULL or an unknown name parses to. */
extern const char *finding_name(Finding finding);
extern Finding finding_parse(const char *name);

#endif
