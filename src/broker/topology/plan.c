/* Follows a message through exchanges to the queues that it reaches. Marks make each exchange and
 * queue count once, whatever cycles the bindings form. */
#include "topology.h"

struct walk {
    struct plan *plan;
    const struct routed_message *message;
    struct copy_keys copies;
};

struct copy_keys copy_keys_of(struct bytes headers) {
    return (struct copy_keys){reader_of(amqp_table_content(headers, BYTES("CC"), 'A')),
                              reader_of(amqp_table_content(headers, BYTES("BCC"), 'A'))};
}

bool copy_keys_next(struct copy_keys *keys, struct bytes *key) {
    for (struct amqp_value value;
         amqp_array_next(&keys->cc, &value) || amqp_array_next(&keys->bcc, &value);) {
        *key = value.content;
        if (value.type == 'S' && key->size <= NAME_BYTES_MAX) return true;
    }
    return false;
}

bool headers_name_more_keys(struct bytes headers) {
    if (headers.size == 0) return false;
    struct copy_keys keys = copy_keys_of(headers);
    return keys.cc.bytes_left > 0 || keys.bcc.bytes_left > 0;
}

uint32_t headers_delay_ms(struct bytes headers) {
    struct amqp_value value;
    struct bytes text;
    int64_t integer;
    uint64_t parsed;
    double real;
    if (!amqp_table_find(headers, BYTES("x-delay"), &value)) return 0;
    if (amqp_value_integer(value, &integer))
        return integer > 0 && integer <= UINT32_MAX ? (uint32_t)integer : 0;
    if (amqp_value_real(value, &real)) return real > 0 && real <= UINT32_MAX ? (uint32_t)real : 0;
    if (amqp_value_string(value, &text) && amqp_expiration_parse(text, &parsed))
        return parsed <= UINT32_MAX ? (uint32_t)parsed : 0;
    return 0;
}

static void add_target(struct plan *plan, struct target target) {
    if (plan->count == plan->capacity)
        plan->targets = memory_grow(plan->targets, &plan->capacity, plan->count + 1, sizeof target);
    plan->targets[plan->count++] = target;
}

static void reach(struct plan *plan, struct destination *destination) {
    if (destination->mark == plan->mark) return;
    destination->mark = plan->mark;
    if (!destination->is_exchange) {
        add_target(plan, (struct target){OFFER_QUEUE, .queue = as_queue(destination)});
        return;
    }
    if (plan->pending_count == plan->pending_capacity)
        plan->pending = memory_grow(plan->pending, &plan->pending_capacity, plan->pending_count + 1,
                                    sizeof(struct exchange *));
    plan->pending[plan->pending_count++] = as_exchange(destination);
}

static void reach_unbound(const struct walk *walk, const struct exchange *from,
                          struct destination *to) {
    reach(walk->plan, to);
    if (walk->message->on_step == NULL) return;
    struct route_step step = {
        .binding = {0, from->base.name, to->name, walk->message->key,
                    .to_exchange = to->is_exchange},
        .is_alternate = to->is_exchange,
    };
    walk->message->on_step(walk->message->context, &step);
}

static bool follow_default(const struct walk *walk, struct exchange *exchange, struct bytes key) {
    const struct vhost *vhost = exchange->base.vhost;
    struct destination *queue = destination_find(vhost, false, key);
    if (queue != NULL) {
        reach_unbound(walk, exchange, queue);
        return true;
    }
    struct consumer *consumer =
        OWNER(tree_find(&vhost->reply_consumers, 0, key), struct consumer, by_address);
    if (consumer == NULL || key.data != walk->message->key.data) return false;
    add_target(walk->plan, (struct target){OFFER_REPLY, .consumer = consumer});
    return true;
}

/* Returns whether the key matched anything. */
static bool follow_key(const struct walk *walk, struct exchange *exchange, struct bytes key) {
    if (exchange->base.name.size == 0) return follow_default(walk, exchange, key);
    struct route_list *matches = &walk->plan->matches;
    matches->count = 0;
    router_match(exchange->router, key, walk->message->properties->headers, matches);
    for (size_t i = 0; i < matches->count; i++) {
        struct binding *binding = CONTAINER_OF(matches->routes[i], struct binding, route);
        reach(walk->plan, binding->destination);
        if (walk->message->on_step != NULL)
            walk->message->on_step(walk->message->context,
                                   &(struct route_step){binding_view_of(binding)});
    }
    return matches->count > 0;
}

static bool follow_hash(const struct walk *walk, struct exchange *exchange) {
    const struct amqp_properties *properties = walk->message->properties;
    const struct settings *settings = exchange->base.settings;
    uint8_t number[8];
    struct bytes key = {number, sizeof number};
    if (settings->number[HASH_HEADER] != UNSET) {
        struct amqp_value value = {0};
        int64_t integer;
        if (!amqp_table_find(properties->headers, settings->text[HASH_HEADER], &value))
            key = NO_NAME;
        else if (amqp_value_integer(value, &integer))
            uint_store(number, (uint64_t)integer, sizeof number);
        else
            key = value.content;
    } else {
        switch (settings->number[HASH_PROPERTY]) {
        case HASH_MESSAGE_ID: key = properties->message_id; break;
        case HASH_CORRELATION_ID: key = properties->correlation_id; break;
        case HASH_TIMESTAMP: uint_store(number, properties->timestamp, sizeof number); break;
        default: return follow_key(walk, exchange, walk->message->key);
        }
    }
    walk->plan->is_reusable = false;
    return follow_key(walk, exchange, key);
}

static bool follow_bindings(const struct walk *walk, struct exchange *exchange) {
    if (exchange->kind == ROUTER_HASH) return follow_hash(walk, exchange);
    if (exchange->kind == ROUTER_HEADERS) walk->plan->is_reusable = false;
    bool matched = follow_key(walk, exchange, walk->message->key);
    if (exchange->kind == ROUTER_FANOUT || exchange->kind == ROUTER_HEADERS) return matched;
    struct copy_keys copies = walk->copies;
    for (struct bytes key; copy_keys_next(&copies, &key);)
        matched |= follow_key(walk, exchange, key);
    return matched;
}

static void visit(const struct walk *walk, struct exchange *exchange) {
    struct plan *plan = walk->plan;
    if (exchange->is_delayed && !walk->message->ignores_delay) {
        plan->is_reusable = false;
        plan->delay_ms = headers_delay_ms(walk->message->properties->headers);
        if (plan->delay_ms > 0) {
            add_target(plan, (struct target){OFFER_DELAY, .exchange = exchange});
            return;
        }
    }
    if (follow_bindings(walk, exchange)) return;
    const struct settings *settings = exchange->base.settings;
    if (settings->number[ALTERNATE_EXCHANGE] == UNSET) return;
    struct destination *alternate =
        destination_find(exchange->base.vhost, true, settings->text[ALTERNATE_EXCHANGE]);
    if (alternate != NULL) reach_unbound(walk, exchange, alternate);
}

void plan_route(const struct broker *broker, struct exchange *exchange,
                const struct routed_message *message) {
    struct plan *plan = broker->plan;
    struct walk walk = {plan, message};
    struct bytes headers = message->properties->headers;
    plan->count = plan->pending_count = 0;
    plan->matches.round = ++plan->mark;
    plan->is_reusable = !headers_name_more_keys(headers);
    if (!plan->is_reusable && !message->ignores_copies) walk.copies = copy_keys_of(headers);
    reach(plan, &exchange->base);
    for (size_t i = 0; i < plan->pending_count; i++) visit(&walk, plan->pending[i]);
}
