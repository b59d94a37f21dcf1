#include "warren/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_deinit(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_reserve(struct buffer *buffer, size_t more_bytes) {
    size_t needed = max_u64(buffer->size + more_bytes, 64);
    buffer->data = memory_grow(buffer->data, &buffer->capacity, needed, 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list measured, written;
    va_start(measured, format);
    va_copy(written, measured);
    size_t size = (size_t)vsnprintf(NULL, 0, format, measured);
    (void)vsnprintf((char *)buffer_extend(buffer, size + 1), size + 1, format, written);
    buffer->size--; /* The NUL stays behind the end, so the data can be used as a C string. */
    va_end(written);
    va_end(measured);
}

void buffer_drop_front(struct buffer *buffer, size_t size) {
    ASSERT(size <= buffer->size);
    buffer->size -= size;
    if (size > 0 && buffer->size > 0) memmove(buffer->data, buffer->data + size, buffer->size);
}
