#include "files.h"

const struct console_file *console_find(struct bytes path) {
    if (path.size == 0) path = BYTES("index.html");
    for (const struct console_file *file = console_files; file->path != NULL; file++)
        if (bytes_equal(path, bytes_of_text(file->path))) return file;
    return NULL;
}
