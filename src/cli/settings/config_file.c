#include "settings/files.h"
#include "settings/settings.h"

#include <ini.h>

struct config_reader {
    struct settings *settings;
    const struct setting *seen[SETTINGS_MAX];
    size_t seen_count;
    struct problem problem;
};

static bool set_unquoted(struct config_reader *reader, const struct setting *setting,
                         const char *value) {
    size_t size = strlen(value);
    size_t quoted = size >= 2 && strchr("\"'", value[0]) != NULL && value[size - 1] == value[0];
    struct bytes text = bytes_copy((struct bytes){(uint8_t *)value + quoted, size - 2 * quoted});
    bool is_set = settings_set(reader->settings, setting, setting->name, (const char *)text.data,
                               &reader->problem);
    bytes_free(text);
    return is_set;
}

static int on_pair(void *context, const char *section, const char *key, const char *value) {
    (void)section;
    struct config_reader *reader = context;
    const struct setting *setting = setting_find(key, SCOPE_NODE);
    if (setting == NULL)
        return problem_set(&reader->problem, "unknown key '%.80s'; the nearest is '%s'", key,
                           setting_nearest(key, SCOPE_NODE, 1000));
    if (setting->offset == offsetof(struct settings, config))
        return problem_set(&reader->problem, "one configuration file cannot name another");
    for (size_t i = 0; i < reader->seen_count; i++)
        if (reader->seen[i] == setting)
            return problem_set(&reader->problem, "%s is already set on an earlier line",
                               setting->name);
    reader->seen[reader->seen_count++] = setting;
    if (*value == '\0') return problem_set(&reader->problem, "%s has no value", setting->name);
    return set_unquoted(reader, setting, value);
}

/* Lines pasted from a web page have these, and they look like any other space. */
static void replace_no_break_spaces(char *text) {
    char *to = text;
    for (const char *next = text; *next != '\0'; next++) {
        bool is_no_break = strncmp(next, "\xc2\xa0", 2) == 0;
        *to++ = is_no_break ? ' ' : *next;
        next += is_no_break;
    }
    *to = '\0';
}

bool settings_read_file(struct settings *settings, const char *path, struct problem *problem) {
    char *text = file_read_text(path, "configuration file", problem);
    if (text == NULL) return false;
    replace_no_break_spaces(text);

    /* By default inih cuts a line at 200 bytes, and joins an indented one to the value above. */
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = (int)strlen(text) + 3;
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = "#;";
    ini_stop_on_first_error = true;

    struct config_reader reader = {.settings = settings, .problem = {"expected 'key = value'"}};
    int bad_line = ini_parse_string(text, on_pair, &reader);
    free(text);
    return bad_line == 0 ||
           problem_set(problem, "%s, line %d: %s", path, bad_line, reader.problem.text);
}
