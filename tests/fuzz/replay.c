/* Stands in for libFuzzer: runs a target on the empty input, and on each file that is named. */
#include "warren/buffer.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool replay(const char *path) {
    FILE *file = fopen(path, "rb");
    if (file == NULL) {
        perror(path);
        return false;
    }
    struct buffer input = {0};
    for (int byte = getc(file); byte != EOF; byte = getc(file))
        buffer_add_uint(&input, (uint64_t)byte, 1);
    (void)fclose(file);
    (void)fprintf(stderr, "%s\n", path);
    uint8_t *exact = memory_resize(input.data, input.size); /* So that an overrun is seen. */
    LLVMFuzzerTestOneInput(exact, input.size);
    free(exact);
    return true;
}

int main(int count, char **arguments) {
    LLVMFuzzerTestOneInput((const uint8_t *)"", 0);
    for (int i = 1; i < count; i++)
        if (!replay(arguments[i])) return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
