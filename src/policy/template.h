/*
 * Templates for URLs, header values and bodies. They hold {effect_key}, {key}, {job_id}, {$.path},
 * {results.step.field} and {secret.name}; {{ and }} stand for braces. A value is never read as a
 * template again. A bad template, or a value that is missing or unfit, raises 22023.
 */
#ifndef DLQ_POLICY_TEMPLATE_H
#define DLQ_POLICY_TEMPLATE_H

#include "base/outcome.h"

/* Left unescaped in a secret in a path: that of a chat webhook spans several segments. */
#define TEMPLATE_SECRET_IN_PATH "/:"

typedef enum TemplatePlace
{
    PLACE_URL, /* the path and query: all that follows the origin */
    PLACE_HEADER,
    PLACE_TEXT
} TemplatePlace;

typedef struct TemplateValues
{
    const Intent *intent;
    const char *(*secret)(const char *name, void *arg); /* raises if it may not be used */
    void *arg;
} TemplateValues;

/* With NULL for values, these two only check the template, and their result means nothing. */
extern char *template_render(const char *source, TemplatePlace place, const TemplateValues *values);

/* Fills in the strings, not the keys. One that is a single placeholder keeps the value's type. */
extern Jsonb *template_render_json(Jsonb *source, const TemplateValues *values);

#endif
