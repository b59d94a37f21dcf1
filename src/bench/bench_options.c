#include "bench_options.h"

#include "body.h"
#include "warren/amqp_table.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>

#define UNSET UINT64_MAX
#define DAY_MS 86400000
#define MESSAGES_MAX 100000000000

struct setting {
    const char *name, *value_name, *help; /* Without a name, the row is a heading. */
    bool (*parse)(const struct setting *setting, const char *text, void *field,
                  struct problem *problem);
    size_t offset;
    uint64_t least, most;
};

static bool read_number(const struct setting *setting, const char *text, char **end,
                        uint64_t *number) {
    errno = 0;
    *number = strtoull(text, end, 10);
    return *text >= '0' && *text <= '9' && errno == 0 && *number >= setting->least &&
           *number <= setting->most;
}

static bool parse_number(const struct setting *setting, const char *text, void *field,
                         struct problem *problem) {
    char *end;
    if (read_number(setting, text, &end, field) && *end == '\0') return true;
    return problem_set(problem,
                       "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                       setting->name, setting->least, setting->most, text);
}

static bool parse_range(const struct setting *setting, const char *text, void *field,
                        struct problem *problem) {
    struct range *range = field;
    char *end;
    bool valid = read_number(setting, text, &end, &range->least);
    range->most = range->least;
    if (valid && *end == '-') valid = read_number(setting, end + 1, &end, &range->most);
    if (valid && *end == '\0' && range->least <= range->most) return true;
    return problem_set(problem, "--%s takes milliseconds up to a day, as 500 or 100-900, not '%s'",
                       setting->name, text);
}

/* The choices are in the help text, after its colon. The first is 1, as 0 means none. */
static bool parse_choice(const struct setting *setting, const char *text, void *field,
                         struct problem *problem) {
    const char *choices = strchr(setting->help, ':') + 2;
    uint64_t number = 1;
    for (const char *next = choices; *next != '\0'; number++) {
        size_t size = strcspn(next, ",");
        if (size == strlen(text) && strncasecmp(next, text, size) == 0) {
            *(uint64_t *)field = number;
            return true;
        }
        next += size + strspn(next + size, ", ");
    }
    return problem_set(problem, "--%s takes one of %s; not '%s'", setting->name, choices, text);
}

static bool parse_text(const struct setting *setting, const char *text, void *field,
                       struct problem *problem) {
    *(const char **)field = text;
    if (*text != '\0' && strlen(text) <= setting->most) return true;
    return problem_set(problem, "--%s takes 1 to %" PRIu64 " bytes", setting->name, setting->most);
}

static bool parse_url(const struct setting *setting, const char *text, void *field,
                      struct problem *problem) {
    (void)setting;
    return endpoints_add(field, text, problem);
}

static bool parse_argument(const struct setting *setting, const char *text, void *field,
                           struct problem *problem) {
    const char *value = strchr(text, '=');
    if (value == NULL || value == text || value - text > UINT8_MAX)
        return problem_set(problem, "--%s takes KEY=VALUE, not '%s'", setting->name, text);
    amqp_put_name(field, (struct bytes){(const uint8_t *)text, (size_t)(value++ - text)});
    char *end;
    int64_t integer = strtoll(value, &end, 10);
    if (end != value && *end == '\0')
        amqp_put_integer(field, integer);
    else if (strcmp(value, "true") == 0 || strcmp(value, "false") == 0)
        amqp_put_boolean(field, *value == 't');
    else
        amqp_put_string(field, bytes_of_text(value));
    return true;
}

#define AT(field) offsetof(struct bench_options, field)
#define NUMBER(field, least, most) parse_number, AT(field), least, most
#define FLAG(field) NULL, AT(field)

/* clang-format off */
static const struct setting settings[] = {
    {.help = "The run"},
    {"seconds", "N", "measure for this long (10)", NUMBER(seconds, 1, 864000)},
    {"warm-up", "SECONDS", "first run unmeasured for this long (1)",
     NUMBER(warm_up_seconds, 0, 3600)},
    {"count", "N", "pass this many messages instead, all measured", NUMBER(count, 1, MESSAGES_MAX)},
    {"fill-first", NULL, "start the consumers once all are confirmed", FLAG(fills_first)},
    {"timeout", "SECONDS", "give up after this long without progress (30)",
     NUMBER(timeout_seconds, 1, 86400)},
    {"json", NULL, "print the result as JSON", FLAG(json)},
    {"quiet", NULL, "show no progress", FLAG(quiet)},
    {"ca-file", "FILE", "trust this authority for amqps:// URLs",
     parse_text, AT(authority_path), .most = 4096},
    {"help", NULL, "show this text", FLAG(help)},

    {.help = "Publishers"},
    {"publishers", "N", "connections; 0 drains --count from --name (1)",
     NUMBER(publishers, 0, 10000)},
    {"publish-to", "URL", "put them here; may be repeated", parse_url, AT(publish_to)},
    {"size", "BYTES", "of a body (1024)", NUMBER(size, BODY_BYTES_MIN, 1024 * MIB)},
    {"window", "N", "unconfirmed messages for each (1000)", NUMBER(window, 1, 1000000)},
    {"rate", "N", "messages a second in all, timed from when each was due",
     NUMBER(rate, 1, 100000000)},
    {"transaction", "N", "commit N at a time instead of using confirms",
     NUMBER(transaction, 1, 1000000)},
    {"priorities", "N", "mix the priorities from 0 to N", NUMBER(priorities, 1, 255)},
    {"ttl", "MS[-MS]", "give each message an expiration", parse_range, AT(ttl_ms), 1, DAY_MS},
    {"delay", "MS[-MS]", "send through a delayed exchange; with --ttl, half do",
     parse_range, AT(delay_ms), 1, DAY_MS},

    {.help = "Consumers"},
    {"consumers", "N", "connections; 0 only fills the queues (1)", NUMBER(consumers, 0, 10000)},
    {"consume-from", "URL", "put them here; may be repeated", parse_url, AT(consume_from)},
    {"prefetch", "N", "for each of a consumer's queues; 0 for no limit (1000)",
     NUMBER(prefetch, 0, UINT16_MAX)},
    {"ack-every", "N", "ack N at once (100, or the prefetch if that is less)",
     NUMBER(ack_every, 1, UINT16_MAX)},
    {"shuffle-acks", NULL, "ack those one by one, in random order", FLAG(shuffles_acks)},
    {"requeue-every", "N", "nack and requeue every Nth message once",
     NUMBER(requeue_every, 1, MESSAGES_MAX)},
    {"get", NULL, "poll with basic.get", FLAG(gets)},
    {"reply", NULL, "answer by direct reply-to; --window counts the unanswered", FLAG(replies)},
    {"stall", NULL, "subscribe, and then never read", FLAG(stalls)},

    {.help = "Queues and routing"},
    {"queues", "N", "each publisher sends to all in turn (1)", NUMBER(queues, 1, 1000000)},
    {"name", "NAME", "use NAME.0, NAME.1 and so on, and keep them afterwards",
     parse_text, AT(name), .most = 200},
    {"quorum", NULL, "declare them as quorum queues", FLAG(quorum)},
    {"queue-argument", "KEY=VALUE", "declare them with this; may be repeated",
     parse_argument, AT(queue_arguments)},
    {"exchange", "TYPE", "route through one of: direct, fanout, topic, headers",
     parse_choice, AT(routing)},
    {"bindings", "N", "add N bindings to it that match nothing", NUMBER(bindings, 0, 10000000)},
    {"dead-letter", "WHY", "pass a queue whose messages are: expired, rejected",
     parse_choice, AT(dead_lettering)},

    {.help = "Other load"},
    {"idle", "N", "hold N idle connections", NUMBER(idle_connections, 0, 1000000)},
    {"churn", "WHAT", "keep opening and closing: connections, channels, queues",
     parse_choice, AT(churn)},
    {"churners", "N", "clients that do so (10)", NUMBER(churners, 1, 10000)},
};
/* clang-format on */

void bench_options_print_help(FILE *to) {
    fputs("Usage: warren bench [OPTION...] [URL...]\n\n"
          "Loads any AMQP 0-9-1 broker with persistent, confirmed messages, and reports rates and\n"
          "latencies. It fails if a confirmed message is missing, doubled, damaged, early or out\n"
          "of order. Clients are spread over the URLs (amqp://guest:guest@127.0.0.1:5672/).\n",
          to);
    for (const struct setting *row = settings; row < settings + COUNT_OF(settings); row++) {
        if (row->name == NULL)
            fprintf(to, "\n%s:\n", row->help);
        else
            fprintf(to, "  --%s %-*s %s\n", row->name, 24 - (int)strlen(row->name),
                    row->value_name ? row->value_name : "", row->help);
    }
    fputs("\nExamples:\n"
          "  warren bench --size 16 --window 2000\n"
          "  warren bench --rate 2000 --ack-every 1 amqp://one amqp://two\n"
          "  warren bench --name deep --count 2000000 --consumers 0\n"
          "  warren bench --name deep --count 2000000 --publishers 0\n",
          to);
}

static bool read_arguments(struct bench_options *options, int argc, char **argv,
                           struct problem *problem) {
    enum { FIRST_ROW = 256 };
    struct option known[COUNT_OF(settings) + 1] = {0};
    for (size_t row = 0, count = 0; row < COUNT_OF(settings); row++)
        if (settings[row].name != NULL)
            known[count++] = (struct option){settings[row].name, settings[row].parse != NULL, NULL,
                                             FIRST_ROW + (int)row};
    optind = 0;
    for (int found; (found = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (found == 'h') return options->help = true;
        if (found == ':') return problem_set(problem, "%s needs a value", argv[optind - 1]);
        if (found == '?' && optopt > 0 && optopt < FIRST_ROW)
            return problem_set(problem, "unknown option -%c", optopt);
        if (found == '?') return problem_set(problem, "unknown option %s", argv[optind - 1]);
        const struct setting *setting = &settings[found - FIRST_ROW];
        void *field = (char *)options + setting->offset;
        if (setting->parse == NULL)
            *(bool *)field = true;
        else if (!setting->parse(setting, optarg, field, problem))
            return false;
    }
    for (int i = optind; i < argc; i++)
        if (!endpoints_add(&options->brokers, argv[i], problem)) return false;
    return options->brokers.count + options->publish_to.count + options->consume_from.count > 0 ||
           endpoints_add(&options->brokers, "amqp://127.0.0.1", problem);
}

static const char *find_conflict(const struct bench_options *options) {
    bool is_timed = options->count == 0, drains = !options->publishers && options->consumers;
    bool is_fanout = options->routing == ROUTING_FANOUT;
    bool expires = options->dead_lettering == DEAD_LETTER_EXPIRED;
    if (!is_timed && (options->seconds != UNSET || options->warm_up_seconds != UNSET))
        return "--count cannot go with --seconds or --warm-up";
    if (drains && (is_timed || options->name == NULL))
        return "consumers without publishers need --count and the --name that was filled";
    if (!is_timed && !options->publishers && !options->consumers)
        return "--count needs publishers or consumers";
    if (options->fills_first && is_timed) return "--fill-first needs --count";
    if (options->prefetch && options->ack_every != UNSET && options->ack_every > options->prefetch)
        return "--ack-every cannot be more than --prefetch";
    if (options->bindings && (options->routing == ROUTING_DEFAULT || is_fanout))
        return "--bindings needs --exchange direct, topic or headers";
    if (expires && !options->ttl_ms.most) return "--dead-letter expired needs --ttl";
    if (options->delay_ms.most && options->routing != ROUTING_DEFAULT)
        return "--delay has an exchange of its own, so it cannot go with --exchange";
    if (options->stalls && (options->gets || options->fills_first || drains))
        return "--stall needs publishers, and cannot go with --get or --fill-first";
    if (options->replies && (!options->consumers || drains || options->fills_first ||
                             options->stalls || options->transaction || is_fanout))
        return "--reply needs publishers with confirms, and one consumer to answer each at once";
    return NULL;
}

bool bench_options_parse(struct bench_options *options, int argc, char **argv,
                         struct problem *problem) {
    *options = (struct bench_options){.seconds = UNSET,
                                      .warm_up_seconds = UNSET,
                                      .timeout_seconds = 30,
                                      .publishers = 1,
                                      .size = 1024,
                                      .window = 1000,
                                      .consumers = 1,
                                      .prefetch = 1000,
                                      .ack_every = UNSET,
                                      .queues = 1,
                                      .churners = 10};
    if (!read_arguments(options, argc, argv, problem)) return false;
    const char *conflict = options->help ? NULL : find_conflict(options);
    if (conflict != NULL) return problem_set(problem, "%s", conflict);
    if (options->seconds == UNSET) options->seconds = options->count ? 0 : 10;
    if (options->warm_up_seconds == UNSET) options->warm_up_seconds = options->count ? 0 : 1;
    if (options->ack_every == UNSET)
        options->ack_every = options->prefetch ? min_u64(options->prefetch, 100) : 100;
    if (options->churn == CHURN_NONE) options->churners = 0;
    return true;
}

void bench_options_deinit(struct bench_options *options) {
    endpoints_deinit(&options->brokers);
    endpoints_deinit(&options->publish_to);
    endpoints_deinit(&options->consume_from);
    buffer_deinit(&options->queue_arguments);
}
