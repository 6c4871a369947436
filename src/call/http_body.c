/*
 * Holds the bodies of replies. Past a budget for all of them, the larger ones go to slots in one
 * unnamed temporary file. Appending runs inside libcurl, so it uses malloc and never raises.
 */
#include "postgres.h"

#include <unistd.h>

#include "call/http_internal.h"

#define MEMORY_BUDGET ((size_t) 4 * 1024 * 1024)
#define SMALL_BODY_BYTES 2048

static size_t bytes_in_memory;
static FILE *spool;
static bool slot_taken[2 * HTTP_MAX_CALLS];

static off_t
slot_start(const HttpBody *body)
{
    return (off_t) (body->slot * MAX_REPLY_BYTES);
}

static bool
write_slot(const HttpBody *body, size_t offset, const char *data, size_t length)
{
    return pwrite(fileno(spool), data, length, slot_start(body) + offset) == (ssize_t) length;
}

static void
free_memory(HttpBody *body)
{
    bytes_in_memory -= body->length;
    free(body->data);
    body->data = NULL;
}

/* If it cannot be moved, the body stays in memory. */
static void
move_to_spool(HttpBody *body)
{
    bool *slot = memchr(slot_taken, false, sizeof(slot_taken));

    if (slot == NULL || (spool == NULL && (spool = tmpfile()) == NULL))
        return;
    body->slot = slot - slot_taken;
    if (body->length > 0 && !write_slot(body, 0, body->data, body->length))
        return;
    *slot = body->spooled = true;
    free_memory(body);
}

bool
http_body_append(HttpBody *body, const char *data, size_t length)
{
    if (!body->spooled && body->length + length > SMALL_BODY_BYTES &&
        bytes_in_memory + length > MEMORY_BUDGET)
        move_to_spool(body);

    if (body->spooled)
    {
        if (!write_slot(body, body->length, data, length))
            return false;
    }
    else
    {
        char *grown = realloc(body->data, body->length + length + 1);

        if (grown == NULL)
            return false;
        body->data = grown;
        memcpy(grown + body->length, data, length);
        bytes_in_memory += length;
    }
    body->length += length;
    return true;
}

char *
http_body_read(const HttpBody *body)
{
    char *copy = palloc(body->length + 1);

    if (!body->spooled)
        memcpy(copy, body->data, body->length);
    else if (pread(fileno(spool), copy, body->length, slot_start(body)) != (ssize_t) body->length)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not read a stored reply: %m"));
    copy[body->length] = '\0';
    return copy;
}

void
http_body_free(HttpBody *body)
{
    if (body->spooled)
        slot_taken[body->slot] = false;
    else
        free_memory(body);
}
