#include "api/console_files.h"

#include "warren/console.h"

bool respond_console_file(struct request *request) {
    if (strcmp(request->method, "GET") != 0 || request->segment_count > PATH_SEGMENTS_MAX)
        return false;
    struct buffer path = {0};
    for (size_t i = 0; i < request->segment_count; i++) {
        if (i > 0) buffer_add(&path, BYTES("/"));
        buffer_add(&path, request->segments[i]);
    }
    const struct console_file *file = console_find(buffer_bytes(&path));
    buffer_deinit(&path);
    if (file == NULL) return false;
    respond(request, HTTP_OK, NULL);
    request->response.content_type = file->content_type;
    buffer_add(&request->response.body, file->content);
    return true;
}
