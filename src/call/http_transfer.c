/*
 * Drives the transfers. libcurl's sockets go into an epoll set of our own, as a WaitEventSet cannot
 * drop a socket; the process then sleeps on that set's descriptor and its latch.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>

#include "libpq/pqsignal.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/pmsignal.h"
#include "utils/wait_event.h"

#include "call/http_internal.h"

#define NEVER PG_INT64_MAX
#define MAX_PASSES 4

/* A name look-up holds a socket pair and the resolver's socket; a connect, one for each family. */
#define DESCRIPTORS_PER_CALL 3
#define SPARE_DESCRIPTORS 64
#define MIN_CAPACITY 8

static CURLM *multi;
static int epoll_set = -1;
static dlist_head running = DLIST_STATIC_INIT(running);
static dlist_head ended = DLIST_STATIC_INIT(ended);

/* Between two calls a connection stays in the set, until it stirs or is closed. */
static bool resting[2 * DESCRIPTORS_PER_CALL * HTTP_MAX_CALLS];

/* By http_clock. */
static int64 curl_timer = NEVER;
static int64 first_deadline = NEVER; /* no running call's is earlier */

int64
http_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * USECS_PER_SEC + now.tv_nsec / 1000;
}

int
http_capacity(void)
{
    static int capacity;
    struct rlimit limit;

    if (capacity > 0)
        return capacity;

    /* PostgreSQL counts on max_safe_fds for its own files, so ours come on top. */
    int64 taken = max_safe_fds + SPARE_DESCRIPTORS;
    rlim_t wanted = taken + (int64) DESCRIPTORS_PER_CALL * HTTP_MAX_CALLS;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = Max(limit.rlim_cur, Min(wanted, limit.rlim_max));
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        getrlimit(RLIMIT_NOFILE, &limit);

    /* With no room on top, take the third that PostgreSQL allows for others' descriptors. */
    int64 room = Max((int64) Min(limit.rlim_cur, wanted) - taken, max_safe_fds / 3);
    capacity = (int) Min(Max(room / DESCRIPTORS_PER_CALL, MIN_CAPACITY), HTTP_MAX_CALLS);
    return capacity;
}

static int
watch_socket(CURL *easy, curl_socket_t socket, int what, void *arg, void *socket_arg)
{
    struct epoll_event event = {
        .events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
        .data.fd = socket,
    };

    if (socket < (int) lengthof(resting))
        resting[socket] = what == CURL_POLL_REMOVE;
    else if (what == CURL_POLL_REMOVE)
        epoll_ctl(epoll_set, EPOLL_CTL_DEL, socket, NULL);

    /* A socket that could not be watched costs its call a timeout; an error would end them all. */
    if (what != CURL_POLL_REMOVE && epoll_ctl(epoll_set, EPOLL_CTL_MOD, socket, &event) != 0)
        epoll_ctl(epoll_set, EPOLL_CTL_ADD, socket, &event);
    return 0;
}

static int
set_timer(CURLM *unused, long timeout_ms, void *arg)
{
    curl_timer = timeout_ms < 0 ? NEVER : http_clock() + timeout_ms * 1000;
    return 0;
}

void
http_transfer_init(void)
{
    if (multi != NULL)
        return;

    long capacity = http_capacity();
    if (epoll_set < 0 && (epoll_set = epoll_create1(EPOLL_CLOEXEC)) < 0)
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
                errmsg("could not create an epoll set for HTTP calls: %m"));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || (multi = curl_multi_init()) == NULL)
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("could not start libcurl"));
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_PIPELINING, (long) CURLPIPE_NOTHING);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, capacity);
    curl_multi_setopt(multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, capacity);
}

static void
end_call(HttpCall *call, CURLcode error)
{
    HttpReply *reply = &call->reply;

    reply->error = reply->too_late ? CURLE_OPERATION_TIMEDOUT : error;
    if (call->handle != NULL)
    {
        CURL *easy = http_handle_easy(call);
        long status = 0;

        /* Until it has been used, a handle still shows the status of its last call. */
        if (reply->sent)
            curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
        reply->status = status >= 200 ? (int) status : 0;
        curl_multi_remove_handle(multi, easy);
        http_handle_detach(call);
    }
    dlist_delete(&call->link);
    dlist_push_tail(&ended, &call->link);
    call->stage = HTTP_ENDED;
}

void
http_start(HttpCall *call)
{
    call->stage = HTTP_RUNNING;
    call->deadline = http_clock() + Min(call->request.timeout, NEVER / 2);
    first_deadline = Min(first_deadline, call->deadline);
    dlist_push_tail(&running, &call->link);

    CURLcode error = http_handle_attach(call);
    if (error == CURLE_OK && curl_multi_add_handle(multi, http_handle_easy(call)) != CURLM_OK)
        error = CURLE_FAILED_INIT;
    if (error != CURLE_OK)
        end_call(call, error);
}

void
http_skip(HttpCall *call)
{
    call->reply.too_late = true;
    dlist_push_tail(&running, &call->link);
    end_call(call, CURLE_OPERATION_TIMEDOUT);
}

static void
collect_finished(void)
{
    CURLMsg *message;
    int left;

    while ((message = curl_multi_info_read(multi, &left)) != NULL)
    {
        char *call;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        end_call((HttpCall *) call, message->data.result);
    }
}

static void
expire_calls(int64 now)
{
    dlist_mutable_iter iterator;

    first_deadline = NEVER;
    dlist_foreach_modify (iterator, &running)
    {
        HttpCall *call = dlist_container(HttpCall, link, iterator.cur);

        if (call->deadline <= now)
            end_call(call, CURLE_OPERATION_TIMEDOUT);
        else
            first_deadline = Min(first_deadline, call->deadline);
    }
}

static void
serve_socket(int socket, uint32 events)
{
    /* On an error or hang-up, reading tells libcurl more, and gets any last bytes. */
    int ready =
        (events & ~EPOLLOUT ? CURL_CSELECT_IN : 0) | (events & EPOLLOUT ? CURL_CSELECT_OUT : 0);
    int active;

    if (socket < (int) lengthof(resting) && resting[socket])
        epoll_ctl(epoll_set, EPOLL_CTL_DEL, socket, NULL);
    else
        curl_multi_socket_action(multi, socket, ready, &active);
}

/*
 * Does all that can be done without waiting. Deadlines are ours and come last: libcurl's would
 * time out a call whose reply arrived while this process was busy.
 */
static void
drive(void)
{
    static struct epoll_event events[2 * HTTP_MAX_CALLS];
    int64 now = http_clock();
    sigset_t signals;
    int active;

    /* The resolver's threads inherit this mask, so our signal handlers never run in them. */
    sigprocmask(SIG_SETMASK, &BlockSig, &signals);
    if (curl_timer <= now)
    {
        curl_timer = NEVER;
        curl_multi_socket_action(multi, CURL_SOCKET_TIMEOUT, 0, &active);
    }

    /* Replies that come while others are being read can share their commit. */
    for (int pass = 0, count = 1; pass < MAX_PASSES && count > 0; pass++)
    {
        count = epoll_wait(epoll_set, events, lengthof(events), 0);
        for (int i = 0; i < count; i++)
            serve_socket(events[i].data.fd, events[i].events);
    }
    collect_finished();
    if (first_deadline <= now)
        expire_calls(now);

    /* libcurl does not announce a timer again that it believes to be still set. */
    long timeout_ms;
    if (curl_timer == NEVER && curl_multi_timeout(multi, &timeout_ms) == CURLM_OK)
        set_timer(multi, timeout_ms, NULL);
    sigprocmask(SIG_SETMASK, &signals, NULL);
}

static void
sleep_until(int64 moment)
{
    int wake_on = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
    long timeout_ms = Min((moment - http_clock() - 1) / 1000 + 1, INT_MAX);

    if (moment <= http_clock())
        return;
    if (dlist_is_empty(&running))
        WaitLatch(MyLatch, wake_on, timeout_ms, PG_WAIT_EXTENSION);
    else
        WaitLatchOrSocket(MyLatch, wake_on | WL_SOCKET_READABLE, epoll_set, timeout_ms,
                          PG_WAIT_EXTENSION);
}

void
http_wait(long timeout_ms)
{
    int64 end = timeout_ms < 0 ? NEVER : http_clock() + Min(timeout_ms, INT_MAX) * 1000;

    for (;;)
    {
        /* A busy process may never sleep, which is where this is noticed otherwise. */
        if (!PostmasterIsAlive())
            proc_exit(1);
        if (!dlist_is_empty(&running))
            drive();
        if (!dlist_is_empty(&ended) || MyLatch->is_set || http_clock() >= end)
            return;
        sleep_until(dlist_is_empty(&running) ? end : Min(end, Min(curl_timer, first_deadline)));
    }
}

HttpCall *
http_next_ended(void)
{
    if (dlist_is_empty(&ended))
        return NULL;

    HttpCall *call = dlist_container(HttpCall, link, dlist_pop_head_node(&ended));
    call->stage = HTTP_COLLECTED;
    return call;
}

void
http_transfer_drop(HttpCall *call)
{
    if (call->stage == HTTP_RUNNING)
        end_call(call, CURLE_ABORTED_BY_CALLBACK);
    if (call->stage == HTTP_ENDED)
        dlist_delete(&call->link);
}
