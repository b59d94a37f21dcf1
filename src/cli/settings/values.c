/* The kinds of value that a setting can have, and how each is written. */
#include "settings/settings.h"

#include "warren/log.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <strings.h>

#define DIGITS "0123456789"
#define SPACES " \t"

struct unit {
    const char *name;
    uint64_t factor;
};

struct quantity {
    const char *expected;
    struct unit units[16]; /* Rising. Limits are shown in the largest that divides them. */
};

static const struct quantity plain_number = {"a whole number", {{"", 1}}};
static const struct quantity size_in_bytes = {"a size such as 512KiB, 64MiB or 2GB",
                                              {{"B", 1},
                                               {"", 1},
                                               {"kB", 1000},
                                               {"KiB", KIB},
                                               {"MB", 1000000},
                                               {"MiB", MIB},
                                               {"GB", 1000000000},
                                               {"GiB", KIB *MIB},
                                               {"TB", 1000000000000},
                                               {"TiB", MIB *MIB}}};
/* No bare number: RabbitMQ reads one as seconds for some of these, and milliseconds for others. */
static const struct quantity time_in_ms = {
    "a time with its unit, such as 500ms, 60s, 30m or 2h",
    {{"ms", 1}, {"s", 1000}, {"min", 60000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}}};

static bool refuse_beyond(const struct quantity *quantity, const char *side, uint64_t limit,
                          const char *text, struct problem *problem) {
    const struct unit *best = quantity->units;
    for (const struct unit *unit = quantity->units; unit->name != NULL; unit++)
        if (limit % unit->factor == 0) best = unit;
    return problem_set(problem, "must be at %s %llu%s, not '%s'", side,
                       (unsigned long long)(limit / best->factor), best->name, text);
}

static bool parse_quantity(const struct quantity *quantity, const struct setting *setting,
                           const char *text, uint64_t *to, struct problem *problem) {
    const char *end = text + strspn(text, DIGITS);
    bool has_digits = end > text;
    /* A fraction needs a unit, as "1.000" alone may mean a thousand. */
    bool has_fraction = *end == '.';
    if (has_fraction) end += 1 + strspn(end + 1, DIGITS);
    const char *suffix = end + strspn(end, SPACES);

    const struct unit *unit = quantity->units;
    while (unit->name != NULL && strcasecmp(unit->name, suffix) != 0) unit++;
    if (!has_digits || unit->name == NULL || (has_fraction && unit->factor == 1))
        return problem_set(problem, "must be %s, not '%s'", quantity->expected, text);

    char digits[64];
    (void)snprintf(digits, sizeof digits, "%.*s", (int)(end - text), text);
    long double value = strtold(digits, NULL) * unit->factor + 0.5L;
    uint64_t max = setting->max ? setting->max : INT64_MAX;
    if (value >= max + 1.0L) return refuse_beyond(quantity, "most", max, text, problem);
    if (value < setting->min) return refuse_beyond(quantity, "least", setting->min, text, problem);
    *to = (uint64_t)value;
    return true;
}

static bool parse_number(const struct setting *setting, const char *text, void *to,
                         struct problem *problem) {
    return parse_quantity(&plain_number, setting, text, to, problem);
}

static bool parse_size(const struct setting *setting, const char *text, void *to,
                       struct problem *problem) {
    return parse_quantity(&size_in_bytes, setting, text, to, problem);
}

static bool parse_duration(const struct setting *setting, const char *text, void *to,
                           struct problem *problem) {
    return parse_quantity(&time_in_ms, setting, text, to, problem);
}

/* `count` if the text is none of the words. */
static size_t word_position(const char *text, const char *const *words, size_t count) {
    size_t position = 0;
    while (position < count && strcasecmp(text, words[position]) != 0) position++;
    return position;
}

static bool parse_switch(const struct setting *setting, const char *text, void *to,
                         struct problem *problem) {
    (void)setting;
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    size_t position = word_position(text, words, COUNT_OF(words));
    if (position == COUNT_OF(words))
        return problem_set(problem, "must be true or false, not '%s'", text);
    *(bool *)to = position % 2 == 1;
    return true;
}

static bool parse_log_level(const struct setting *setting, const char *text, void *to,
                            struct problem *problem) {
    (void)setting;
    static const char *const words[] = {[LOG_DEBUG] = "debug",
                                        [LOG_INFO] = "info",
                                        [LOG_WARNING] = "warning",
                                        [LOG_ERROR] = "error"};
    size_t position = word_position(text, words, COUNT_OF(words));
    if (position == COUNT_OF(words))
        return problem_set(problem, "must be debug, info, warning or error, not '%s'", text);
    *(uint64_t *)to = position;
    return true;
}

static bool parse_text(const struct setting *setting, const char *text, void *to,
                       struct problem *problem) {
    (void)setting, (void)problem;
    *(const char **)to = text;
    return true;
}

/* A script's unset variable must not stand for the default, such as another virtual host. */
static bool parse_name(const struct setting *setting, const char *text, void *to,
                       struct problem *problem) {
    if (*text == '\0') return problem_set(problem, "cannot be empty");
    return parse_text(setting, text, to, problem);
}

static bool parse_pair(const struct setting *setting, const char *text, void *to,
                       struct problem *problem) {
    (void)setting;
    struct text_list *list = to;
    if (*text == '=' || strchr(text, '=') == NULL)
        return problem_set(problem, "must be KEY=VALUE, not '%s'", text);
    if (list->count == REPEATS_MAX)
        return problem_set(problem, "may be given at most %d times", REPEATS_MAX);
    list->items[list->count++] = text;
    return true;
}

static bool is_host(const char *host, size_t size) {
    bool is_bracketed = size > 2 && host[0] == '[' && host[size - 1] == ']';
    for (size_t i = is_bracketed; i < size - is_bracketed; i++)
        if (!isalnum((unsigned char)host[i]) && !strchr(is_bracketed ? ":.%-_" : ".-_", host[i]))
            return false;
    return size > 0;
}

/* The problem reads on from the name of what holds the address. */
static bool address_check(const char *address, struct problem *problem) {
    const char *colon = strrchr(address, ':');
    bool has_port = colon != NULL && colon[1] != '\0' && colon[1 + strspn(colon + 1, DIGITS)] == 0;
    if (!has_port || !is_host(address, (size_t)(colon - address)) ||
        strlen(address) >= ADDRESS_BYTES)
        return problem_set(problem, "must be HOST:PORT, such as node1:5672 or [::1]:5672, not '%s'",
                           address);
    unsigned long port = strtoul(colon + 1, NULL, 10);
    if (port < 1 || port > UINT16_MAX)
        return problem_set(problem, "must have a port from 1 to 65535, not '%s'", address);
    return true;
}

static bool parse_listener(const struct setting *setting, const char *text, void *to,
                           struct problem *problem) {
    if (strcasecmp(text, "off") == 0) return parse_text(setting, NULL, to, problem);
    return address_check(text, problem) && parse_text(setting, text, to, problem);
}

/* The text is not repeated in a problem, as it may hold a password. */
static bool parse_url(const struct setting *setting, const char *text, void *to,
                      struct problem *problem) {
    if (strchr(text, '@') != NULL)
        return problem_set(problem, "must hold no credentials: give --user, and "
                                    "--password-file or WARREN_PASSWORD");
    CURLU *url = curl_url();
    bool is_base =
        (strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0) &&
        strpbrk(text, "?#") == NULL && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    if (is_base) return parse_text(setting, text, to, problem);
    return problem_set(problem, "must be a node's HTTP address, such as http://127.0.0.1:15672");
}

/* Reads one ID=HOST:PORT and the separators after it. */
static bool take_peer(const char **text, struct peer_address *peer, struct problem *problem) {
    const char *start = *text;
    char *next;
    unsigned long id = strtoul(start, &next, 10);
    next += strspn(next, SPACES);
    if (!isdigit((unsigned char)*start) || *next != '=')
        return problem_set(problem, "must be ID=HOST:PORT with commas between, not '%s'", start);
    if (id < 1 || id > NODE_ID_MAX)
        return problem_set(problem, "must have ids from 1 to %d, not %lu", NODE_ID_MAX, id);

    next += 1 + strspn(next + 1, SPACES);
    size_t size = strcspn(next, "," SPACES);
    if (size >= ADDRESS_BYTES) return problem_set(problem, "has too long a host for node %lu", id);
    peer->node_id = (uint32_t)id;
    (void)snprintf(peer->address, ADDRESS_BYTES, "%.*s", (int)size, next);
    *text = next + size + strspn(next + size, "," SPACES);

    struct problem cause;
    return address_check(peer->address, &cause) ||
           problem_set(problem, "entry %lu %s", id, cause.text);
}

static bool parse_peers(const struct setting *setting, const char *text, void *to,
                        struct problem *problem) {
    (void)setting;
    struct peer_list *list = to;
    list->count = 0;
    do {
        if (list->count == CLUSTER_NODES_MAX)
            return problem_set(problem, "may name at most %d nodes", CLUSTER_NODES_MAX);
        struct peer_address *peer = &list->items[list->count++];
        if (!take_peer(&text, peer, problem)) return false;
        for (const struct peer_address *other = list->items; other < peer; other++) {
            if (other->node_id == peer->node_id)
                return problem_set(problem, "names node %u twice", peer->node_id);
            if (strcasecmp(other->address, peer->address) == 0)
                return problem_set(problem, "gives %s to two nodes", peer->address);
        }
    } while (*text != '\0');
    return true;
}

const struct value_type value_switch = {NULL, parse_switch};
const struct value_type value_text = {"TEXT", parse_text};
const struct value_type value_name = {"NAME", parse_name};
const struct value_type value_url = {"URL", parse_url};
const struct value_type value_file = {"FILE", parse_name};
const struct value_type value_directory = {"DIR", parse_name};
const struct value_type value_number = {"N", parse_number};
const struct value_type value_size = {"SIZE", parse_size};
const struct value_type value_duration = {"TIME", parse_duration};
const struct value_type value_listener = {"HOST:PORT", parse_listener};
const struct value_type value_peers = {"ID=HOST:PORT,...", parse_peers};
const struct value_type value_log_level = {"LEVEL", parse_log_level};
const struct value_type value_pair = {"KEY=VALUE", parse_pair};
