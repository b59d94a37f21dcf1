#include "endpoint.h"

#include <curl/curl.h>
#include <stdio.h>

static void add_part(struct buffer *to, CURLU *url, CURLUPart part, const char *fallback) {
    char *text = NULL;
    curl_url_get(url, part, &text, CURLU_URLDECODE);
    buffer_printf(to, "%s", text != NULL ? text : fallback);
    curl_free(text);
}

static void read_url(struct endpoint *endpoint, CURLU *url) {
    struct buffer address = {0};
    add_part(&address, url, CURLUPART_HOST, "127.0.0.1");
    buffer_add(&address, BYTES(":"));
    add_part(&address, url, CURLUPART_PORT, endpoint->is_tls ? "5671" : "5672");
    snprintf(endpoint->address, sizeof endpoint->address, "%.*s", BYTES_PRINTED(address));
    buffer_deinit(&address);

    buffer_add_uint(&endpoint->login, 0, 1);
    add_part(&endpoint->login, url, CURLUPART_USER, "guest");
    buffer_add_uint(&endpoint->login, 0, 1);
    add_part(&endpoint->login, url, CURLUPART_PASSWORD, "guest");

    add_part(&endpoint->vhost, url, CURLUPART_PATH, "/");
    if (endpoint->vhost.size > 1) buffer_drop_front(&endpoint->vhost, 1);
}

bool endpoints_add(struct endpoints *endpoints, const char *text, struct problem *problem) {
    bool is_tls = strncasecmp(text, "amqps://", 8) == 0;
    if (!is_tls && strncasecmp(text, "amqp://", 7) != 0)
        return problem_set(problem, "a broker's URL starts with amqp:// or amqps://");
    CURLU *url = curl_url();
    CURLUcode status = curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);
    if (status == CURLUE_OK) {
        endpoints->items = memory_grow(endpoints->items, &endpoints->capacity, endpoints->count + 1,
                                       sizeof *endpoints->items);
        struct endpoint *endpoint = &endpoints->items[endpoints->count++];
        *endpoint = (struct endpoint){.is_tls = is_tls};
        read_url(endpoint, url);
    }
    curl_url_cleanup(url);
    return status == CURLUE_OK || problem_set(problem, "bad URL: %s", curl_url_strerror(status));
}

void endpoints_deinit(struct endpoints *endpoints) {
    for (size_t i = 0; i < endpoints->count; i++) {
        buffer_deinit(&endpoints->items[i].login);
        buffer_deinit(&endpoints->items[i].vhost);
    }
    free(endpoints->items);
}
