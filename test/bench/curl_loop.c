/* curl_loop JOBS IN_FLIGHT URL BODY: POSTs on reused connections, and prints the seconds taken. */
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double
seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

static size_t
discard(char *data, size_t size, size_t count, void *unused)
{
    return size * count;
}

static void
post(CURLM *multi, CURL *easy, long number)
{
    char key[64];
    struct curl_slist *headers = NULL;

    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &headers);
    curl_slist_free_all(headers);
    snprintf(key, sizeof key, "Idempotency-Key: %ld", number);
    headers = curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), key);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, headers);
    curl_multi_add_handle(multi, easy);
}

int
main(int argc, char **argv)
{
    if (argc != 5)
        return EXIT_FAILURE;
    long jobs = strtol(argv[1], NULL, 10);
    long in_flight = strtol(argv[2], NULL, 10);
    long sent = 0;
    CURLM *multi = curl_multi_init();
    double start = seconds();

    while (sent < in_flight && sent < jobs)
    {
        CURL *easy = curl_easy_init();
        curl_easy_setopt(easy, CURLOPT_URL, argv[3]);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, argv[4]);
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
        curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
        post(multi, easy, sent++);
    }

    for (long done = 0; done < jobs;)
    {
        int unused;
        CURLMsg *message;

        curl_multi_poll(multi, NULL, 0, 100, NULL);
        curl_multi_perform(multi, &unused);
        while ((message = curl_multi_info_read(multi, &unused)) != NULL)
        {
            CURL *easy = message->easy_handle;
            if (message->data.result != CURLE_OK)
                return EXIT_FAILURE;
            done++;
            curl_multi_remove_handle(multi, easy);
            if (sent < jobs)
                post(multi, easy, sent++);
        }
    }
    printf("%f\n", seconds() - start);
    return EXIT_SUCCESS;
}
