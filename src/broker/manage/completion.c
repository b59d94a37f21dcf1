/* Turns a put that depends on what is there into a plain one, which is what gets stored. */
#include "manage.h"

static void merge_limits(struct buffer *to, const Pb__User *current, const Pb__Change *change) {
    struct bytes given = bytes_of_field(change->user->limits);
    struct reader fields = reader_of(bytes_of_field(current->limits));
    struct amqp_value replacement;
    for (struct amqp_field field; amqp_table_next(&fields, &field);)
        if (!amqp_table_find(given, field.name, &replacement) &&
            !bytes_equal(field.name, bytes_of_field(change->kept->but_limit)))
            amqp_put_field(to, field);
    buffer_add(to, given);
}

static Pb__User merge_user(const Pb__User *current, const Pb__Change *change,
                           struct buffer *limits) {
    Pb__User user = *change->user;
    if (change->kept->password) {
        user.password_hash = current->password_hash;
        user.hashing_algorithm = current->hashing_algorithm;
    }
    if (change->kept->tags) {
        user.n_tags = current->n_tags;
        user.tags = current->tags;
    }
    merge_limits(limits, current, change);
    user.limits = field_of_bytes(buffer_bytes(limits));
    return user;
}

Pb__Change *change_complete(struct broker *broker, Pb__Change *change, const Pb__Change *current) {
    if (change->kept == NULL && change->only_if == PB__PRESENCE__EITHER) return change;
    Pb__Change plain = *change;
    plain.kept = NULL;
    plain.only_if = PB__PRESENCE__EITHER;
    Pb__User user;
    struct buffer limits = {0}, packed = {0};
    if (change->kept != NULL && current != NULL && change->what_case == PB__CHANGE__WHAT_USER) {
        user = merge_user(current->user, change, &limits);
        plain.user = &user;
    }
    /* A deep copy, as an earlier change of the list may free `current` when it is committed. */
    protobuf_pack(&packed, &plain.base);
    Pb__Change *complete = protobuf_unpack(&broker->turn.arena, &pb__change__descriptor,
                                           turn_copy(broker, buffer_bytes(&packed)));
    ASSERT(complete != NULL);
    buffer_deinit(&limits);
    buffer_deinit(&packed);
    return complete;
}
