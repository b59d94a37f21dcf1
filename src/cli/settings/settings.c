#include "settings/settings.h"

#include <ctype.h>
#include <stdio.h>

#define NAME_BYTES_MAX 128

void settings_init_defaults(struct settings *settings) {
    *settings = (struct settings){0};
    struct problem problem;
    FOR_EACH_SETTING(group, setting) {
        if (setting->fallback == NULL) continue;
        ASSERT(settings_set(settings, setting, setting->name, setting->fallback, &problem));
    }
}

void settings_deinit(struct settings *settings) {
    arena_deinit(&settings->texts);
}

static void spell_as_in_table(char to[NAME_BYTES_MAX], const char *name) {
    (void)snprintf(to, NAME_BYTES_MAX, "%s", name);
    for (; *to != '\0'; to++) *to = (char)(*to == '_' ? '-' : tolower((unsigned char)*to));
}

const struct setting *setting_find(const char *name, unsigned scopes) {
    char spelled[NAME_BYTES_MAX];
    spell_as_in_table(spelled, name);
    FOR_EACH_SETTING(group, setting) {
        if ((group->scope & scopes) && strcmp(setting->name, spelled) == 0) return setting;
    }
    return NULL;
}

const char *setting_nearest(const char *name, unsigned scopes, size_t edits_max) {
    const char *names[SETTINGS_MAX];
    size_t count = 0;
    FOR_EACH_SETTING(group, setting) {
        ASSERT(count < SETTINGS_MAX);
        if (group->scope & scopes) names[count++] = setting->name;
    }
    char spelled[NAME_BYTES_MAX];
    spell_as_in_table(spelled, name);
    return bytes_nearest(bytes_of_text(spelled), names, count, edits_max);
}

bool settings_set(struct settings *settings, const struct setting *setting, const char *label,
                  const char *text, struct problem *problem) {
    struct bytes with_nul = {(const uint8_t *)text, strlen(text) + 1};
    const char *kept = (const char *)arena_copy(&settings->texts, with_nul).data;
    struct problem cause;
    if (setting->type->parse(setting, kept, (char *)settings + setting->offset, &cause))
        return true;
    return problem_set(problem, "%s %s", label, cause.text);
}

struct variable_name setting_variable(const struct setting *setting) {
    struct variable_name name;
    (void)snprintf(name.text, sizeof name.text, "WARREN_%s", setting->name);
    for (char *next = name.text; *next != '\0'; next++)
        *next = (char)(*next == '-' ? '_' : toupper((unsigned char)*next));
    return name;
}
