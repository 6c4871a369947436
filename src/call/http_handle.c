/*
 * A pool of libcurl handles, and their callbacks. Those run inside libcurl, so they must never
 * raise: no palloc and no ereport.
 */
#include "postgres.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <time.h>

#include "call/http_internal.h"

/* libcurl keeps every header, with about this much of its own beside each. */
#define MAX_REPLY_HEADER_BYTES ((size_t) 32 * 1024)
#define HEADER_OVERHEAD 64

#define READ_BUFFER_BYTES 4096L
#define WRITE_BUFFER_BYTES 16384L
#define MAX_RETRY_AFTER_SECONDS ((int64) 365 * SECS_PER_DAY)
#define CA_CACHE_SECONDS 60L

/*
 * A request that crosses the server's closing of an idle connection has an unknown effect. Servers
 * close after 2 s at the soonest, and libcurl rounds the idle time down.
 */
#define MAX_IDLE_SECONDS 1L
#define MAX_IDLE_SECONDS_IF_REPEATABLE 30L

typedef struct HttpHandle
{
    CURL *easy;
    HttpCall *call;
    char *ca_file; /* the setting when it was made */
    struct HttpHandle *next_idle;
} HttpHandle;

static HttpHandle *idle_handles;

static bool
admit_address(HttpReply *reply, const char *address)
{
    if (http_address_allowed(address))
        return true;
    strlcpy(reply->refused_address, address, sizeof(reply->refused_address));
    return false;
}

/* Sees the very address that is dialled, so a name cannot change its answer after the check. */
static curl_socket_t
open_socket(void *arg, curlsocktype purpose, struct curl_sockaddr *peer)
{
    HttpReply *reply = &((HttpHandle *) arg)->call->reply;
    const void *generic = &peer->addr;
    const void *bytes = peer->family == AF_INET
                            ? (const void *) &((const struct sockaddr_in *) generic)->sin_addr
                            : (const void *) &((const struct sockaddr_in6 *) generic)->sin6_addr;
    char address[INET6_ADDRSTRLEN];

    if (inet_ntop(peer->family, bytes, address, sizeof(address)) == NULL ||
        !admit_address(reply, address))
        return CURL_SOCKET_BAD;
    reply->address_tried = true;
    return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

/* Fires just before a request is written, and again if libcurl means to repeat it by itself. */
static int
before_request(void *arg, char *peer, char *local, int peer_port, int local_port)
{
    HttpCall *call = ((HttpHandle *) arg)->call;
    HttpReply *reply = &call->reply;

    if (reply->sent && call->action != ACTION_PROBE)
    {
        reply->hung_up = true;
        return CURL_PREREQFUNC_ABORT;
    }
    /* If this process stalled, the lease may be gone and the job with someone else. */
    reply->too_late = http_clock() >= call->deadline;
    if (reply->too_late)
        return CURL_PREREQFUNC_ABORT;
    /* A reused connection may be older than the current dlq.allowed_networks. */
    if (!admit_address(reply, peer))
        return CURL_PREREQFUNC_ABORT;
    reply->sent = true;
    return CURL_PREREQFUNC_OK;
}

/* libcurl's own reading cannot tell "0" from no header, and a 503's effect depends on that. */
static void
read_retry_after(HttpReply *reply, const char *start, size_t length)
{
    char value[64];
    char *end;

    if (length >= sizeof(value))
        return;
    memcpy(value, start, length);
    value[length] = '\0';

    int64 seconds = strtoll(value, &end, 10);
    if (end == value || seconds < 0 || end[strspn(end, " \t\r\n")] != '\0')
    {
        time_t date = curl_getdate(value, NULL);
        if (date < 0)
            return;
        seconds = Max(date - time(NULL), 0);
    }
    reply->has_retry_after = true;
    reply->retry_after = Min(seconds, MAX_RETRY_AFTER_SECONDS) * USECS_PER_SEC;
}

static size_t
take_header(char *line, size_t size, size_t length, void *arg)
{
    static const char name[] = "Retry-After:";
    const size_t name_length = sizeof(name) - 1;
    HttpReply *reply = &((HttpHandle *) arg)->call->reply;

    if (length > name_length && pg_strncasecmp(line, name, name_length) == 0)
        read_retry_after(reply, line + name_length, length - name_length);
    reply->header_bytes += length + HEADER_OVERHEAD;
    reply->cut = reply->header_bytes > MAX_REPLY_HEADER_BYTES;
    return reply->cut ? 0 : length;
}

/* Taking less than was offered ends the transfer. */
static size_t
take_body(char *data, size_t size, size_t length, void *arg)
{
    HttpReply *reply = &((HttpHandle *) arg)->call->reply;
    size_t taken = Min(length, MAX_REPLY_BYTES - reply->body.length);

    if (!http_body_append(&reply->body, data, taken))
        return 0;
    reply->cut = taken < length;
    return taken;
}

/* For options that an older libcurl lacks, and can do without. */
#define set_if_known(easy, name, value)                                                            \
    do                                                                                             \
    {                                                                                              \
        const struct curl_easyoption *option = curl_easy_option_by_name(name);                     \
        if (option != NULL)                                                                        \
            curl_easy_setopt(easy, option->id, value);                                             \
    } while (0)

/* False if an option that safety rests on was not taken. */
static bool
set_callbacks(HttpHandle *handle)
{
    CURL *easy = handle->easy;

    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, handle);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, handle);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, handle);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, handle);
    return curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_request) == CURLE_OK;
}

/* Verifying certificates and not following redirects are libcurl's defaults. */
static bool
set_lasting_options(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "dlq/" DLQ_VERSION);
    /* With a connection of its own, a call shares neither its fate nor its buffers. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, READ_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, WRITE_BUFFER_BYTES);
    set_if_known(easy, "PROTOCOLS_STR", "http,https");
    set_if_known(easy, "QUICK_EXIT", 1L); /* dropping a call does not wait for its name look-up */
    set_if_known(easy, "CA_CACHE_TIMEOUT", CA_CACHE_SECONDS);

    /* Connections share one parsed bundle only if no directory is searched beside it. */
    const char *bundle = *http_ca_file ? http_ca_file : curl_version_info(CURLVERSION_NOW)->cainfo;
    if (bundle != NULL)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    return (bundle == NULL || curl_easy_setopt(easy, CURLOPT_CAINFO, bundle) == CURLE_OK) &&
           curl_easy_setopt(easy, CURLOPT_PROXY, "") == CURLE_OK;
}

static void
destroy_handle(HttpHandle *handle)
{
    curl_easy_cleanup(handle->easy);
    free(handle->ca_file);
    free(handle);
}

static HttpHandle *
take_handle(void)
{
    HttpHandle *handle;

    while ((handle = idle_handles) != NULL)
    {
        idle_handles = handle->next_idle;
        if (strcmp(handle->ca_file, http_ca_file) == 0)
            return handle;
        destroy_handle(handle);
    }

    if ((handle = calloc(1, sizeof(HttpHandle))) == NULL)
        return NULL;
    handle->easy = curl_easy_init();
    handle->ca_file = strdup(http_ca_file);
    if (handle->easy != NULL && handle->ca_file != NULL && set_callbacks(handle) &&
        set_lasting_options(handle->easy))
        return handle;
    destroy_handle(handle);
    return NULL;
}

CURLcode
http_handle_attach(HttpCall *call)
{
    const HttpRequest *request = &call->request;
    bool repeatable = call->action == ACTION_PROBE || call->idempotent;

    if ((call->handle = take_handle()) == NULL)
        return CURLE_FAILED_INIT;
    call->handle->call = call;

    CURL *easy = call->handle->easy;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->reply.error_text);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN,
                     repeatable ? MAX_IDLE_SECONDS_IF_REPEATABLE : MAX_IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) request->body_length);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    if (request->body == NULL)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);

    CURLcode error = curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    return error != CURLE_OK ? error : curl_easy_setopt(easy, CURLOPT_URL, request->url);
}

CURL *
http_handle_easy(const HttpCall *call)
{
    return call->handle->easy;
}

void
http_handle_detach(HttpCall *call)
{
    HttpHandle *handle = call->handle;

    call->handle = NULL;
    curl_easy_setopt(handle->easy, CURLOPT_ERRORBUFFER, NULL);

    /* After an odd reply, a handle may hold on to large buffers. */
    if (call->reply.error != CURLE_OK)
    {
        destroy_handle(handle);
        return;
    }
    handle->call = NULL;
    handle->next_idle = idle_handles;
    idle_handles = handle;
}
