/* An ordered index of nodes that are embedded in their owners: a treap, keyed by a number and then
 * a name. Its shape depends on addresses, but nothing that it answers does. Starts zeroed.
 * Removing a node and stepping to the next need no search, and take constant time on average. */
#pragma once

#include "warren/bytes.h"

struct tree_node {
    struct tree_node *left, *right, *parent;
    uint64_t number;
    struct bytes name; /* Borrowed while the node is in a tree. */
};

struct tree {
    struct tree_node *root;
    size_t count;
};

void tree_add(struct tree *tree, struct tree_node *node, uint64_t number, struct bytes name);
void tree_remove(struct tree *tree, struct tree_node *node);

/* Each gives NULL if there is no such node. */
struct tree_node *tree_from(const struct tree *tree, uint64_t number, struct bytes name);
struct tree_node *tree_after(const struct tree *tree, uint64_t number, struct bytes name);
struct tree_node *tree_find(const struct tree *tree, uint64_t number, struct bytes name);
struct tree_node *tree_first(const struct tree *tree);
struct tree_node *tree_next(const struct tree_node *node); /* Accepts NULL. */

#define NO_NAME ((struct bytes){NULL, 0})

/* For a tree that is keyed by numbers alone. */
static inline struct tree_node *tree_find_id(const struct tree *tree, uint64_t id) {
    struct tree_node *node = tree->root;
    while (node != NULL && node->number != id) node = id < node->number ? node->left : node->right;
    return node;
}

static inline void *tree_owner(const struct tree_node *node, size_t offset) {
    return node != NULL ? (char *)node - offset : NULL;
}

/* The object that a node is embedded in, or NULL for NULL. */
#define OWNER(node, type, member) ((type *)tree_owner(node, offsetof(type, member)))

/* The body may remove and free `node`, but no other. */
#define TREE_EACH(tree, node)                                                                      \
    for (struct tree_node * (node) = tree_first(tree), *node##_next = tree_next(node);             \
         (node) != NULL; (node) = node##_next, node##_next = tree_next(node))
