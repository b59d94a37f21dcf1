#include "frames.h"

#include <xxhash.h>

#define NOTE_BYTES_MAX (64 * KIB)

static uint64_t next_in_chain(uint64_t chain, struct frame frame) {
    return XXH3_64bits_withSeed(frame.content.data, frame.content.size, chain + frame.tag);
}

size_t frame_begin(struct buffer *to) {
    buffer_extend(to, FRAME_HEAD_BYTES);
    return to->size - FRAME_HEAD_BYTES;
}

void frame_end(struct buffer *to, size_t begun_at, enum frame_tag tag, uint64_t *chain) {
    uint8_t *head = to->data + begun_at;
    struct bytes content = {head + FRAME_HEAD_BYTES, to->size - begun_at - FRAME_HEAD_BYTES};
    ASSERT(content.size <= FRAME_CONTENT_BYTES_MAX);
    *chain = next_in_chain(*chain, (struct frame){tag, content});
    uint_store(uint_store(uint_store(head, tag, 1), content.size, 4), *chain, 8);
}

void frame_add(struct buffer *to, struct frame frame, uint64_t *chain) {
    size_t begun_at = frame_begin(to);
    buffer_add(to, frame.content);
    frame_end(to, begun_at, frame.tag, chain);
}

size_t frame_size(const uint8_t *head) {
    size_t size = uint_load(head + 1, 4);
    return size > FRAME_CONTENT_BYTES_MAX ? 0 : FRAME_HEAD_BYTES + size;
}

bool frame_decode(const uint8_t *whole, uint64_t *chain, struct frame *frame) {
    *frame = (struct frame){whole[0], {whole + FRAME_HEAD_BYTES, uint_load(whole + 1, 4)}};
    *chain = next_in_chain(*chain, *frame);
    return *chain == uint_load(whole + 5, 8);
}

void frame_add_head(struct buffer *to, struct snapshot_head head, uint64_t *chain) {
    ASSERT(head.note.size <= NOTE_BYTES_MAX);
    size_t begun_at = frame_begin(to);
    buffer_add_uint(to, head.index, 8);
    buffer_add_uint(to, head.term, 8);
    buffer_add_sized(to, head.note, 4);
    frame_end(to, begun_at, FRAME_HEAD, chain);
}

bool frame_decode_head(struct frame frame, struct snapshot_head *head) {
    struct reader reader = reader_of(frame.content);
    head->index = reader_uint(&reader, 8);
    head->term = reader_uint(&reader, 8);
    head->note = reader_sized(&reader, 4);
    return frame.tag == FRAME_HEAD && reader_is_done(&reader) && head->index < INDEX_MAX &&
           head->note.size <= NOTE_BYTES_MAX;
}

bool frame_reader_open(struct frame_reader *reader, const struct directory *directory,
                       struct file_id id, struct failure *failure) {
    *reader = (struct frame_reader){.offset = FILE_HEADER_BYTES};
    return file_reader_open(&reader->file, directory, id, failure);
}

static bool fail_at_frame(struct frame_reader *reader, const char *why) {
    return fail_damaged(reader->file.failure, file_reader_path(&reader->file),
                        "the frame at byte %" PRIu64 " %s", reader->offset, why);
}

bool frame_reader_next(struct frame_reader *reader, struct frame *frame) {
    if (reader->has_ended || reader->file.failure->has_failed) return false;
    uint8_t head[FRAME_HEAD_BYTES];
    if (!file_reader_read(&reader->file, head, sizeof head, reader->offset)) return false;
    size_t size = frame_size(head);
    if (size == 0 || reader->offset + size > reader->file.size)
        return fail_at_frame(reader, "runs past the end");
    reader->buffer.size = 0;
    uint8_t *whole = buffer_extend(&reader->buffer, size);
    if (!file_reader_read(&reader->file, bytes_store(whole, (struct bytes){head, sizeof head}),
                          size - sizeof head, reader->offset + sizeof head))
        return false;
    if (!frame_decode(whole, &reader->chain, frame))
        return fail_at_frame(reader, "fails its checksum");
    reader->offset += size;
    reader->has_ended = frame->tag == FRAME_END;
    return !reader->has_ended;
}

void frame_reader_close(struct frame_reader *reader) {
    file_reader_close(&reader->file);
    buffer_deinit(&reader->buffer);
}
