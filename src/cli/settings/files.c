#include "settings/files.h"

#include <stdio.h>
#include <unistd.h>

#define TEXT_BYTES_MAX MIB

static char *plain_text(struct bytes saved) {
    char *text = memory_alloc(saved.size + 1), *to = text;
    for (size_t i = bytes_start_with(saved, BYTES("\xef\xbb\xbf")) ? 3 : 0; i < saved.size; i++) {
        if (saved.data[i] == '\n' && i > 0 && saved.data[i - 1] == '\r') continue;
        *to++ = (char)(saved.data[i] == '\r' ? '\n' : saved.data[i]);
    }
    return text;
}

char *file_read_text(const char *path, const char *what, struct problem *problem) {
    struct buffer saved = {0};
    char *text = NULL;
    if (file_read(path, what, TEXT_BYTES_MAX, &saved, problem)) {
        if (saved.size == 0 || memchr(saved.data, 0, saved.size) == NULL)
            text = plain_text(buffer_bytes(&saved));
        else
            problem_set(problem, "the %s %s is UTF-16 or binary: save it as UTF-8 text", what,
                        path);
    }
    buffer_deinit(&saved);
    return text;
}

bool password_read(const char *path, const char *variable, char **password,
                   struct problem *problem) {
    if (path == NULL) {
        const char *value = getenv(variable);
        *password = value != NULL && *value != '\0' ? memory_copy_text(value) : NULL;
        return true;
    }
    *password = file_read_text(path, "password file", problem);
    if (*password == NULL) return false;
    char *line_end = *password + strcspn(*password, "\n");
    bool is_one_line = line_end > *password && line_end[strspn(line_end, " \t\n")] == '\0';
    *line_end = '\0';
    if (is_one_line) return true;
    free(*password);
    *password = NULL;
    return problem_set(problem, "the password file %s must hold one line: the password", path);
}

char *password_prompt(const char *question, const char *user) {
    if (!isatty(STDIN_FILENO)) return NULL;
    char prompt[320];
    (void)snprintf(prompt, sizeof prompt, "%s for %s: ", question, user);
    const char *typed = getpass(prompt);
    return typed != NULL ? memory_copy_text(typed) : NULL;
}
