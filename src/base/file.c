#include "warren/file.h"

#include <errno.h>
#include <stdio.h>

#define PIECE_BYTES (64 * KIB)

bool file_read(const char *path, const char *what, size_t size_max, struct buffer *to,
               struct problem *problem) {
    bool is_standard_input = strcmp(path, "-") == 0;
    FILE *file = is_standard_input ? stdin : fopen(path, "rbe");
    if (file == NULL)
        return problem_set(problem, "cannot read the %s %s: %s", what, path, strerror(errno));
    size_t size = PIECE_BYTES;
    while (size == PIECE_BYTES && to->size <= size_max) {
        size = fread(buffer_extend(to, PIECE_BYTES), 1, PIECE_BYTES, file);
        to->size -= PIECE_BYTES - size;
    }
    int error = ferror(file) ? errno : 0;
    if (!is_standard_input) (void)fclose(file);
    if (error != 0)
        return problem_set(problem, "cannot read the %s %s: %s", what, path, strerror(error));
    if (to->size > size_max)
        return problem_set(problem, "the %s %s is larger than %zu MiB", what, path, size_max / MIB);
    return true;
}
