#include "api/listing.h"

#include "api/access.h"

#include <inttypes.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define SLICE_US 1000
#define PAGE_SIZE_MAX 500
#define MATCH_STEPS_MAX 100000
#define FILTER_US_MAX 2000000

struct row {
    struct item_key key;
    struct bytes label;
    struct sort_value sort;
    size_t place; /* In the walk, which settles ties. */
};

struct rows {
    struct listing listing;
    struct sort_order order;
    const char *columns;
    struct row *items;
    size_t count, capacity;
    size_t wanted;    /* The walk may stop here, if the listing can count the rest. */
    uint64_t total;   /* Before any filter. */
    size_t position;  /* Of the next row to render. */
    json_t *rendered; /* By the last slice. */
    size_t written;
};

struct walk {
    const struct listing *listing;
    void (*visit)(void *context, const struct item *item);
    void *context;
    struct bytes vhost;
    struct item_key after;
    bool has_vhost, has_after, is_over;
    size_t items_left;
    uint64_t counted; /* By listing->count. */
};

/* ---- Walking ---- */

static struct item_key copy_key(struct arena *arena, struct item_key key, struct bytes vhost) {
    return (struct item_key){bytes_equal(key.vhost, vhost) ? vhost : arena_copy(arena, key.vhost),
                             arena_copy(arena, key.name), arena_copy(arena, key.detail), key.id};
}

static bool is_slice_over(const struct call *call, uint64_t started_us) {
    return io_now_us(call->api->io) - started_us > SLICE_US;
}

/* Leaves `has_vhost` false if the next one is closed to the user. */
static void enter_next_vhost(struct walk *walk) {
    struct call *call = walk->listing->call;
    const struct broker *broker = call_broker(call);
    bool is_first = walk->vhost.data == NULL;
    if (!walk->listing->is_per_vhost || call->has_vhost) {
        walk->is_over = !is_first;
        walk->vhost = call->has_vhost ? call->vhost : BYTES("");
    } else {
        struct definition_key key = {PB__CHANGE__WHAT_VHOST, walk->vhost};
        const Pb__Change *next =
            is_first ? broker_first_definition(broker, key) : broker_next_definition(broker, key);
        walk->is_over = next == NULL;
        if (walk->is_over) return;
        walk->vhost = arena_copy(&call->request->arena, bytes_of_field(next->vhost->name));
        if (!access_sees_vhost(call, walk->vhost)) return;
    }
    walk->has_vhost = !walk->is_over;
    struct totals_view totals;
    if (walk->has_vhost && walk->listing->count && broker_view_vhost(broker, walk->vhost, &totals))
        walk->counted += walk->listing->count(&totals);
}

static void walk_step(struct walk *walk) {
    if (!walk->has_vhost) {
        enter_next_vhost(walk);
        return;
    }
    struct item item;
    item.is_hidden = false;
    walk->has_after =
        walk->items_left > 0 && walk->listing->next(walk->listing, walk->vhost,
                                                    walk->has_after ? &walk->after : NULL, &item);
    walk->has_vhost = walk->has_after;
    if (!walk->has_after) return;
    walk->after = item.key;
    if (item.is_hidden) return;
    walk->items_left--;
    walk->visit(walk->context, &item);
}

static void walk_slice(void *context) {
    struct walk *walk = context;
    struct call *call = walk->listing->call;
    uint64_t started_us = io_now_us(call->api->io);
    for (size_t i = 1; !walk->is_over && (i % 16 != 0 || !is_slice_over(call, started_us)); i++)
        walk_step(walk);
    if (walk->has_after) walk->after = copy_key(&call->request->arena, walk->after, walk->vhost);
}

static void walk_all(struct walk *walk) {
    while (!walk->is_over) bridge_call(walk->listing->call->api->bridge, walk_slice, walk);
}

void listing_visit(struct listing listing, void (*visit)(void *context, const struct item *item),
                   void *context) {
    walk_all(&(struct walk){&listing, visit, context, .items_left = SIZE_MAX});
}

/* ---- Gathering keys ---- */

struct sort_value sort_value_at(const struct listing *listing, json_t *json, const char *path) {
    json_t *value = json;
    for (; *path != '\0'; path += *path == '.') {
        size_t size = strcspn(path, ".");
        value = json_object_getn(value, path, size);
        path += size;
    }
    struct sort_value sort = {json_number_value(value) + json_is_true(value),
                              arena_copy(&listing->call->request->arena, json_bytes(value))};
    json_decref(json);
    return sort;
}

static void read_sort_value(struct rows *rows, const struct item *item, struct row *row) {
    const struct listing *listing = &rows->listing;
    if (strcmp(rows->order.path, "name") == 0)
        row->sort.text = row->label;
    else if (strcmp(rows->order.path, "vhost") == 0 && listing->is_per_vhost)
        row->sort.text = row->key.vhost;
    else if (listing->read_sort_value != NULL)
        listing->read_sort_value(listing, item, &rows->order, &row->sort);
    else
        row->sort = sort_value_at(listing, listing->render(listing, item), rows->order.path);
}

static void add_row(void *context, const struct item *item) {
    struct rows *rows = context;
    struct arena *arena = &rows->listing.call->request->arena;
    rows->items = memory_grow(rows->items, &rows->capacity, rows->count + 1, sizeof *rows->items);
    struct row *row = &rows->items[rows->count];
    struct bytes last_vhost = rows->count++ > 0 ? row[-1].key.vhost : BYTES("");
    *row = (struct row){.key = copy_key(arena, item->key, last_vhost), .place = rows->count};
    row->label =
        item->label.data == item->key.name.data ? row->key.name : arena_copy(arena, item->label);
    if (rows->order.path != NULL) read_sort_value(rows, item, row);
}

static void free_rows(void *context) {
    free(((struct rows *)context)->items);
}

static struct rows *create_rows(struct listing listing) {
    struct rows *rows = request_alloc(listing.call->request, sizeof *rows);
    *rows = (struct rows){.listing = listing, .wanted = SIZE_MAX};
    request_defer(listing.call->request, free_rows, rows);
    return rows;
}

static struct rows *gather(struct rows *rows) {
    struct walk walk = {&rows->listing, add_row, rows, .items_left = rows->wanted};
    walk_all(&walk);
    rows->total = walk.items_left == 0 ? max_u64(walk.counted, rows->count) : rows->count;
    return rows;
}

struct rows *listing_gather(struct listing listing) {
    return gather(create_rows(listing));
}

/* ---- Rendering ---- */

/* Builds the objects on the way to a column such as "message_stats.publish". */
static void copy_column(json_t *to, json_t *from, const char *path, size_t size) {
    size_t key_size = min_u64(size, strcspn(path, "."));
    json_t *value = json_object_getn(from, path, key_size);
    if (value == NULL || json_object_getn(to, path, key_size) == value) return;
    if (key_size == size) {
        json_object_setn(to, path, key_size, value);
    } else if (json_is_object(value)) {
        if (json_object_getn(to, path, key_size) == NULL)
            json_object_setn_new(to, path, key_size, json_object());
        copy_column(json_object_getn(to, path, key_size), value, path + key_size + 1,
                    size - key_size - 1);
    }
}

/* Returns a new reference. */
static json_t *pick_columns(json_t *item, const char *columns) {
    if (columns == NULL || columns[0] == '\0') return json_incref(item);
    json_t *picked = json_object();
    for (; *columns != '\0'; columns += *columns == ',') {
        size_t size = strcspn(columns, ",");
        copy_column(picked, item, columns, size);
        columns += size;
    }
    return picked;
}

static void render_slice(void *context) {
    struct rows *rows = context;
    const struct listing *listing = &rows->listing;
    uint64_t started_us = io_now_us(listing->call->api->io);
    do {
        struct item item = {0};
        if (listing->find(listing, &rows->items[rows->position].key, &item) && !item.is_hidden)
            json_array_append_new(rows->rendered, listing->render(listing, &item));
    } while (++rows->position < rows->count && !is_slice_over(listing->call, started_us));
}

json_t *rows_next(struct rows *rows) {
    if (rows->position >= rows->count) return NULL;
    rows->rendered = json_array();
    bridge_call(rows->listing.call->api->bridge, render_slice, rows);
    return rows->rendered;
}

/* Adds the next few items, with commas between all of them. False at the end. */
static bool rows_write(struct rows *rows, struct buffer *to) {
    json_t *items = rows_next(rows);
    if (items == NULL) return false;
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *picked = pick_columns(json_array_get(items, i), rows->columns);
        if (rows->written++ > 0) buffer_add(to, BYTES(","));
        json_write(to, picked);
        json_decref(picked);
    }
    json_decref(items);
    return true;
}

json_t *listing_to_array(struct listing listing) {
    struct rows *rows = listing_gather(listing);
    json_t *array = json_array();
    for (json_t *items; (items = rows_next(rows)) != NULL; json_decref(items))
        json_array_extend(array, items);
    return array;
}

struct lookup {
    const struct listing *listing;
    struct item_key key;
    bool renders, is_found;
    json_t *json;
};

static void look_up(void *context) {
    struct lookup *lookup = context;
    struct item item = {0};
    if (!lookup->listing->find(lookup->listing, &lookup->key, &item) || item.is_hidden) return;
    lookup->key.id = item.key.id;
    lookup->is_found = true;
    if (lookup->renders) lookup->json = lookup->listing->render(lookup->listing, &item);
}

bool listing_has(struct listing listing, struct item_key key) {
    struct lookup lookup = {&listing, key};
    bridge_call(listing.call->api->bridge, look_up, &lookup);
    return lookup.is_found;
}

json_t *listing_render(struct listing listing, struct item_key key, uint64_t *id) {
    struct lookup lookup = {&listing, key, .renders = true};
    listing.is_detailed = true;
    bridge_call(listing.call->api->bridge, look_up, &lookup);
    if (id != NULL) *id = lookup.key.id;
    return request_keep(listing.call->request, lookup.json);
}

void respond_item(struct call *call, json_t *item) {
    struct request *request = call->request;
    if (item == NULL)
        respond_not_found(request);
    else
        respond(request, HTTP_OK, pick_columns(item, request_query(request, "columns")));
}

/* ---- Filtering, sorting and paging ---- */

static bool keep_matches(struct rows *rows, const pcre2_code *pattern) {
    struct call *call = rows->listing.call;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(limits, MATCH_STEPS_MAX);
    uint64_t deadline_us = io_now_us(call->api->io) + FILTER_US_MAX;
    bool is_bounded = true;
    size_t kept = 0;
    for (size_t i = 0; i < rows->count && is_bounded; i++) {
        struct bytes label = rows->items[i].label;
        int status = pcre2_match(pattern, label.data, label.size, 0, 0, match, limits);
        if (status >= 0) rows->items[kept++] = rows->items[i];
        is_bounded = status >= PCRE2_ERROR_NOMATCH &&
                     (i % 64 != 0 || io_now_us(call->api->io) < deadline_us);
    }
    rows->count = kept;
    pcre2_match_context_free(limits);
    pcre2_match_data_free(match);
    return is_bounded ||
           respond_bad_request(call->request, "the pattern in name takes too long to match");
}

static bool filter(struct rows *rows, const char *name) {
    struct request *request = rows->listing.call->request;
    uint32_t options = PCRE2_CASELESS | PCRE2_MATCH_INVALID_UTF | PCRE2_UTF |
                       (request_query_is_true(request, "use_regex") ? 0 : PCRE2_LITERAL);
    int error;
    size_t offset;
    pcre2_code *pattern =
        pcre2_compile((PCRE2_SPTR)name, strlen(name), options, &error, &offset, NULL);
    if (pattern == NULL) {
        PCRE2_UCHAR text[200];
        pcre2_get_error_message(error, text, sizeof text);
        return respond_bad_request(request, "name is not a regular expression: %s", text);
    }
    pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE);
    bool is_filtered = keep_matches(rows, pattern);
    pcre2_code_free(pattern);
    return is_filtered;
}

static int compare_rows(const void *left, const void *right, void *is_reversed) {
    const struct row *a = *(bool *)is_reversed ? right : left;
    const struct row *b = *(bool *)is_reversed ? left : right;
    if (a->sort.number != b->sort.number) return a->sort.number < b->sort.number ? -1 : 1;
    int order =
        a->sort.text.size + b->sort.text.size > 0 ? bytes_compare(a->sort.text, b->sort.text) : 0;
    return order != 0 ? order : (a->place > b->place) - (a->place < b->place);
}

static bool cut_page(struct rows *rows, uint64_t matches, uint64_t page, uint64_t page_size) {
    struct request *request = rows->listing.call->request;
    uint64_t page_count = (matches + page_size - 1) / page_size;
    if (page > max_u64(page_count, 1))
        return respond_error(
            request, HTTP_BAD_REQUEST, "page_out_of_range",
            request_printf(request, "there is no page %" PRIu64 " of %" PRIu64, page, page_count));
    rows->position = (page - 1) * page_size;
    rows->count = min_u64(rows->count, page * page_size);
    json_t *items = json_array();
    for (json_t *some; (some = rows_next(rows)) != NULL; json_decref(some))
        for (size_t i = 0; i < json_array_size(some); i++)
            json_array_append_new(items, pick_columns(json_array_get(some, i), rows->columns));
    respond(request, HTTP_OK,
            json_pack("{so so so so so so so}", "filtered_count", json_count(matches), "item_count",
                      json_count(json_array_size(items)), "items", items, "page", json_count(page),
                      "page_count", json_count(page_count), "page_size", json_count(page_size),
                      "total_count", json_count(rows->total)));
    return true;
}

static enum stream_state produce_array(void *context, struct buffer *to) {
    struct rows *rows = context;
    if (rows->position == 0) buffer_add(to, BYTES("["));
    if (rows_write(rows, to)) return STREAM_MORE;
    buffer_add(to, BYTES("]"));
    return STREAM_END;
}

static bool read_paging(struct request *request, uint64_t *page, uint64_t *page_size) {
    if (request_query(request, "page") == NULL) return true;
    return (request_query_number(request, "page", UINT32_MAX, page) && *page > 0 &&
            request_query_number(request, "page_size", PAGE_SIZE_MAX, page_size) &&
            *page_size > 0) ||
           respond_error(request, HTTP_BAD_REQUEST, "invalid_pagination_parameters",
                         "page counts from 1, and page_size is from 1 to 500");
}

static const char *query_unless_empty(struct request *request, const char *name) {
    const char *value = request_query(request, name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

void listing_respond(struct listing listing) {
    struct request *request = listing.call->request;
    uint64_t page = 0, page_size = 100;
    if (!read_paging(request, &page, &page_size)) return;
    struct rows *rows = create_rows(listing);
    rows->columns = request_query(request, "columns");
    rows->order.path = query_unless_empty(request, "sort");
    const char *name = page > 0 ? query_unless_empty(request, "name") : NULL;
    bool is_reversed = request_query_is_true(request, "sort_reverse");
    bool is_sorted = rows->order.path != NULL || is_reversed;
    if (page > 0 && listing.count != NULL && name == NULL && !is_sorted)
        rows->wanted = page * page_size;
    gather(rows);
    if (name != NULL && !filter(rows, name)) return;
    if (is_sorted && rows->count > 1)
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, &is_reversed);
    if (page > 0)
        cut_page(rows, name != NULL ? rows->count : rows->total, page, page_size);
    else
        respond_stream(request, "application/json", produce_array, rows);
}
