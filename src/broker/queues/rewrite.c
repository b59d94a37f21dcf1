/* The headers of dead letters and of messages whose delay is over. */
#include "queues.h"

/* Without these, each death in another queue would add to a message until it fitted no entry. */
#define HISTORY_BYTES_MAX (64 * KIB)
#define RECORDED_KEYS_BYTES_MAX KIB

struct death_notice {
    const struct origin *origin;
    const struct message *message;
    const struct amqp_properties *properties;
    struct bytes reason;
    uint64_t wall_ms;
    unsigned flags; /* Of enum item_flags. */
};

static const char *const reason_words[DEATHS] = {"rejected", "expired", "maxlen", "delivery_limit"};

static bool death_has(struct amqp_value death, struct bytes name, struct bytes text) {
    return death.type == 'F' && bytes_equal(amqp_table_content(death.content, name, 'S'), text);
}

bool deaths_form_cycle(struct bytes headers, struct bytes queue) {
    struct reader deaths = reader_of(amqp_table_content(headers, BYTES("x-death"), 'A'));
    for (struct amqp_value death; amqp_array_next(&deaths, &death);) {
        if (death_has(death, BYTES("reason"), BYTES("rejected"))) return false;
        if (death_has(death, BYTES("queue"), queue)) return true;
    }
    return false;
}

static void put_new_death(struct buffer *to, const struct death_notice *notice) {
    size_t table = amqp_put_begin(to, 'F');
    amqp_put_name(to, BYTES("count"));
    amqp_put_integer(to, 1);
    amqp_put_text_field(to, "reason", notice->reason);
    amqp_put_text_field(to, "queue", notice->origin->queue);
    amqp_put_name(to, BYTES("time"));
    amqp_put_timestamp(to, notice->wall_ms / 1000);
    amqp_put_text_field(to, "exchange", notice->message->exchange);
    amqp_put_name(to, BYTES("routing-keys"));
    size_t keys = amqp_put_begin(to, 'A');
    amqp_put_string(to, notice->message->routing_key);
    struct reader copies =
        reader_of(amqp_table_content(notice->properties->headers, BYTES("CC"), 'A'));
    for (struct amqp_value key; !(notice->flags & ITEM_REKEYED) && amqp_array_next(&copies, &key);)
        if (key.type == 'S' && to->size - keys + key.content.size <= RECORDED_KEYS_BYTES_MAX)
            amqp_put_value(to, key);
    amqp_put_end(to, keys);
    if (notice->properties->present & AMQP_EXPIRATION)
        amqp_put_text_field(to, "original-expiration", notice->properties->expiration);
    amqp_put_end(to, table);
}

static int64_t count_of(struct amqp_value death) {
    struct amqp_value value;
    int64_t count;
    bool is_counted = amqp_table_find(death.content, BYTES("count"), &value) &&
                      amqp_value_integer(value, &count) && count > 0 && count <= UINT32_MAX;
    return is_counted ? count : 1;
}

static void put_repeated_death(struct buffer *to, struct bytes earlier, int64_t count) {
    size_t table = amqp_put_begin(to, 'F');
    amqp_put_name(to, BYTES("count"));
    amqp_put_integer(to, count);
    struct reader fields = reader_of(earlier);
    for (struct amqp_field field; amqp_table_next(&fields, &field);)
        if (!bytes_equal(field.name, BYTES("count"))) amqp_put_field(to, field);
    amqp_put_end(to, table);
}

static bool is_same_death(struct amqp_value death, const struct death_notice *notice) {
    return death_has(death, BYTES("queue"), notice->origin->queue) &&
           death_has(death, BYTES("reason"), notice->reason);
}

/* There is one entry for each queue and reason, the latest first. A history that a client published
 * is forgotten, or a retry that copies its headers would be dropped as a cycle. */
static void put_deaths(struct buffer *to, const struct death_notice *notice) {
    struct bytes history = amqp_table_content(notice->properties->headers, BYTES("x-death"), 'A'),
                 same = {0};
    if (!(notice->flags & ITEM_HAS_DIED)) history = NO_NAME;
    struct amqp_value death;
    int64_t count = 0;
    for (struct reader deaths = reader_of(history); amqp_array_next(&deaths, &death);) {
        if (!is_same_death(death, notice)) continue;
        if (count == 0) same = death.content;
        count += count_of(death);
    }
    amqp_put_name(to, BYTES("x-death"));
    size_t array = amqp_put_begin(to, 'A');
    if (count > 0)
        put_repeated_death(to, same, count + 1);
    else
        put_new_death(to, notice);
    for (struct reader deaths = reader_of(history);
         to->size - array < HISTORY_BYTES_MAX && amqp_array_next(&deaths, &death);)
        if (!is_same_death(death, notice)) amqp_put_value(to, death);
    amqp_put_end(to, array);
}

static bool is_outdated(struct bytes name, const struct death_notice *notice) {
    if (bytes_start_with(name, BYTES("x-first-death-"))) return !(notice->flags & ITEM_HAS_DIED);
    return bytes_equal(name, BYTES("x-death")) || bytes_start_with(name, BYTES("x-last-death-"));
}

static void put_dead_letter_headers(struct buffer *to, const struct death_notice *notice) {
    struct reader fields = reader_of(notice->properties->headers);
    for (struct amqp_field field; amqp_table_next(&fields, &field);)
        if (!is_outdated(field.name, notice)) amqp_put_field(to, field);
    put_deaths(to, notice);
    if (!(notice->flags & ITEM_HAS_DIED)) {
        amqp_put_text_field(to, "x-first-death-exchange", notice->message->exchange);
        amqp_put_text_field(to, "x-first-death-queue", notice->origin->queue);
        amqp_put_text_field(to, "x-first-death-reason", notice->reason);
    }
    amqp_put_text_field(to, "x-last-death-exchange", notice->message->exchange);
    amqp_put_text_field(to, "x-last-death-queue", notice->origin->queue);
    amqp_put_text_field(to, "x-last-death-reason", notice->reason);
}

static void put_delayed_headers(struct buffer *to, struct bytes headers) {
    int64_t delay_ms = headers_delay_ms(headers);
    struct reader fields = reader_of(headers);
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        if (!bytes_equal(field.name, BYTES("x-delay"))) {
            amqp_put_field(to, field);
            continue;
        }
        uint8_t narrow[4]; /* Programs that sent a 32-bit delay cast what they get to that type. */
        uint_store(narrow, (uint64_t)-delay_ms, sizeof narrow);
        amqp_put_name(to, field.name);
        if (field.value.type == 'I')
            amqp_put_value(to, (struct amqp_value){'I', {narrow, sizeof narrow}});
        else
            amqp_put_integer(to, -delay_ms);
    }
}

bool broker_rewrite_parked(const struct broker *broker, uint64_t id, struct bytes blob,
                           uint64_t wall_ms, struct buffer *to) {
    const struct parked *parked = parked_find(broker, id);
    struct message message;
    struct amqp_properties properties;
    if (parked == NULL || !message_decode(blob, &message) ||
        !amqp_properties_decode(message.properties, &properties))
        return false;

    struct buffer headers = {0}, encoded = {0};
    if (parked->reason == PARKED_BY_DELAY) {
        put_delayed_headers(&headers, properties.headers);
    } else {
        const struct origin *origin = origin_with_id(broker, parked->origin_id);
        put_dead_letter_headers(&headers,
                                &(struct death_notice){origin, &message, &properties,
                                                       bytes_of_text(reason_words[parked->reason]),
                                                       wall_ms, parked->item.flags});
        properties.present &= (uint16_t)~AMQP_EXPIRATION;
        message.exchange = origin->exchange;
        if (origin->has_routing_key) message.routing_key = origin->routing_key;
    }
    properties.present |= AMQP_HEADERS;
    properties.headers = buffer_bytes(&headers);
    amqp_properties_encode(&encoded, &properties);
    message.properties = buffer_bytes(&encoded);
    message.flags &= (uint8_t)~MESSAGE_MANDATORY;
    message_encode(buffer_extend(to, message_blob_size(&message)), &message);
    buffer_deinit(&headers);
    buffer_deinit(&encoded);
    return true;
}
