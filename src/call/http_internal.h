/* What the parts of the HTTP client share. */
#ifndef DLQ_CALL_HTTP_INTERNAL_H
#define DLQ_CALL_HTTP_INTERNAL_H

#include <curl/curl.h>
#include <netinet/in.h>

#include "lib/ilist.h"

#include "call/http.h"

typedef struct HttpRequest
{
    const char *method;
    char *origin;
    char *url;
    struct curl_slist *headers; /* in the call's memory, not libcurl's */
    char *body;                 /* UTF-8; NULL for a GET */
    size_t body_length;
    int64 timeout;
} HttpRequest;

typedef struct HttpBody
{
    size_t length;
    char *data; /* from malloc, unless spooled */
    bool spooled;
    size_t slot;
} HttpBody;

/* What the transfer saw. */
typedef struct HttpReply
{
    CURLcode error;
    char error_text[CURL_ERROR_SIZE];
    char refused_address[INET6_ADDRSTRLEN]; /* set if the rules left no address to try */
    bool address_tried;
    bool sent;     /* the request may have left */
    bool hung_up;  /* libcurl wanted to send it again */
    bool too_late; /* the deadline passed before it could be sent */
    bool cut;
    int status; /* 0 without a final status line */
    bool has_retry_after;
    int64 retry_after;
    size_t header_bytes;
    HttpBody body;
} HttpReply;

typedef enum HttpStage
{
    HTTP_PREPARED,
    HTTP_RUNNING,
    HTTP_ENDED,
    HTTP_COLLECTED
} HttpStage;

struct HttpCall
{
    MemoryContext memory;
    void *tag;
    HttpRequest request;
    HttpReply reply;

    /* From the step, for reading the reply. */
    Action action;
    bool idempotent;
    bool probe_404;
    char *probe_path;
    char *error_code_path;
    List *secrets; /* of char *: values that nothing we keep may repeat */

    HttpStage stage;
    dlist_node link; /* among the running or the ended calls */
    int64 deadline;
    struct HttpHandle *handle; /* while running */
};

/* http.c: runs work in a subtransaction, and gives the error that it raised, or NULL. */
extern ErrorData *http_try(void (*work)(void *), void *arg);

/* http_settings.c */
extern char *http_ca_file;
extern bool http_address_allowed(const char *address);

/* http_check.c */
extern const char *http_method(const Step *step);     /* in capitals */
extern char *http_url_rest(const char *url_template); /* what follows the origin */

/* http_request.c: fills in the call, or raises. */
extern void http_build_request(HttpCall *call, const Intent *intent);

/* http_sign.c: one entry of the header webhook-signature. */
extern char *http_sign(const char *secret_name, const char *secret, const char *id,
                       const char *timestamp, const HttpRequest *request);

/* http_scrub.c: both may raise. The second parses source, and refuses what would swell later. */
extern char *http_scrub_text(List *secrets, char *string);
extern Jsonb *http_scrub_json(List *secrets, char *source);

/* http_body.c */
extern bool http_body_append(HttpBody *body, const char *data, size_t length);
extern char *http_body_read(const HttpBody *body); /* a terminated copy; may raise */
extern void http_body_free(HttpBody *body);

/* http_handle.c: the libcurl handle that carries a call. */
extern CURLcode http_handle_attach(HttpCall *call);
extern CURL *http_handle_easy(const HttpCall *call);
extern void http_handle_detach(HttpCall *call);

/* http_transfer.c */
extern int64 http_clock(void); /* monotonic, in microseconds */
extern void http_transfer_init(void);
extern void http_transfer_drop(HttpCall *call);

#endif
