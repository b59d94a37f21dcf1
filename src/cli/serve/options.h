/* From the settings to what a node and its API are created with, keys and passwords included. */
#pragma once

#include "settings/settings.h"

#include "warren/admin.h"

struct serve_options {
    struct node_options node;
    struct admin_options admin;
    char *admin_password;
};

/* Looks at no file, so a failure is one that trying again will not mend. */
bool serve_settings_agree(const struct settings *settings, struct problem *problem);

/* The settings must outlive the options. Deinit them after a failure too. */
bool serve_options_init(struct serve_options *options, const struct settings *settings,
                        struct problem *problem);
void serve_options_deinit(struct serve_options *options);
