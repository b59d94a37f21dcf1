#include "remote/template.h"

#include "remote/columns.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>

static void add_setting(struct buffer *to, const struct settings *settings, const char *name) {
    const struct setting *setting = setting_find(name, ~0U);
    const void *value = (const char *)settings + setting->offset;
    if (setting->type == &value_switch)
        buffer_printf(to, "%s", *(const bool *)value ? "true" : "false");
    else if (setting->type == &value_number)
        buffer_printf(to, "%llu", (unsigned long long)*(const uint64_t *)value);
    else if (*(const char *const *)value != NULL)
        buffer_printf(to, "%s", *(const char *const *)value);
}

/* `hole` is what follows a "{". */
static void add_value(struct buffer *to, const char *hole, const struct invocation *invocation,
                      const json_t *answer) {
    char name[32] = "", if_on[32] = "", otherwise[32] = "";
    if (sscanf(hole, "%31[^?:}]?%31[^:]:%31[^}]", name, if_on, otherwise) == 1)
        (void)sscanf(hole, "%*[^:}]:%31[^}]", otherwise);

    if (name[0] == '.')
        value_write(to, json_object_get(answer, name + 1));
    else if (!isdigit((unsigned char)name[0]))
        add_setting(to, &invocation->settings, name);
    else if ((size_t)(name[0] - '1') < invocation->operand_count)
        buffer_printf(to, "%s", invocation->operands[name[0] - '1']);

    if (if_on[0] == '\0' && to->size > 0) return;
    const char *chosen = bytes_equal(buffer_bytes(to), BYTES("true")) ? if_on : otherwise;
    to->size = 0;
    buffer_printf(to, "%s", chosen);
}

static char *fill(const char *template, const struct invocation *invocation, const json_t *answer,
                  bool is_path) {
    struct buffer text = {0}, value = {0};
    for (const char *hole; (hole = strchr(template, '{')); template = strchr(hole, '}') + 1) {
        value.size = 0;
        add_value(&value, hole + 1, invocation, answer);
        if (is_path && value.size == 0) {
            buffer_deinit(&text);
            buffer_deinit(&value);
            return NULL;
        }
        char *encoded =
            is_path ? curl_easy_escape(NULL, (char *)value.data, (int)value.size) : NULL;
        buffer_printf(&text, "%.*s", (int)(hole - template), template);
        buffer_add(&text, is_path ? bytes_of_text(encoded) : buffer_bytes(&value));
        curl_free(encoded);
    }
    buffer_printf(&text, "%s%c", template, '\0');
    buffer_deinit(&value);
    return (char *)text.data;
}

char *template_path(const char *template, struct invocation *invocation) {
    char *path = fill(template, invocation, NULL, true);
    if (path == NULL) problem_set(&invocation->problem, "a name cannot be empty");
    return path;
}

char *template_sentence(const char *template, const struct invocation *invocation,
                        const json_t *answer) {
    return fill(template, invocation, answer, false);
}

bool template_lacks_setting(const char *template, const struct invocation *invocation) {
    for (const char *hole = template; (hole = strchr(hole, '{')) != NULL; hole++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(hole + 1, "}"), hole + 1);
        const struct setting *setting = setting_find(name, ~0U);
        if (setting != NULL && setting->type == &value_name &&
            *(const char *const *)((const char *)&invocation->settings + setting->offset) == NULL)
            return true;
    }
    return false;
}
