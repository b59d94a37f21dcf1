#include "tree.h"

static uint64_t weight_of(const struct tree_node *node) {
    uint64_t mixed = (uintptr_t)node * 0x9e3779b97f4a7c15ULL;
    return (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93ULL;
}

static int compare_key(uint64_t number, struct bytes name, const struct tree_node *node) {
    if (number != node->number) return number < node->number ? -1 : 1;
    return bytes_compare(name, node->name);
}

static bool comes_before(const struct tree_node *a, const struct tree_node *b) {
    return compare_key(a->number, a->name, b) < 0;
}

/* A place where a node can hang. */
struct hook {
    struct tree_node *parent, **link;
};

static struct hook left_of(struct tree_node *node) {
    return (struct hook){node, &node->left};
}

static struct hook right_of(struct tree_node *node) {
    return (struct hook){node, &node->right};
}

static void hang(struct hook hook, struct tree_node *node) {
    *hook.link = node;
    if (node != NULL) node->parent = hook.parent;
}

void tree_add(struct tree *tree, struct tree_node *node, uint64_t number, struct bytes name) {
    *node = (struct tree_node){.number = number, .name = name};
    struct hook hook = {NULL, &tree->root};
    while (*hook.link != NULL && weight_of(*hook.link) > weight_of(node))
        hook = comes_before(node, *hook.link) ? left_of(*hook.link) : right_of(*hook.link);

    /* The subtree that the node takes the place of is split between its two sides. */
    struct hook left = left_of(node), right = right_of(node);
    for (struct tree_node *rest = *hook.link; rest != NULL;) {
        if (comes_before(node, rest)) {
            hang(right, rest);
            right = left_of(rest);
            rest = rest->left;
        } else {
            hang(left, rest);
            left = right_of(rest);
            rest = rest->right;
        }
    }
    *left.link = *right.link = NULL;
    hang(hook, node);
    tree->count++;
}

void tree_remove(struct tree *tree, struct tree_node *node) {
    struct tree_node *parent = node->parent, *left = node->left, *right = node->right;
    struct hook hook = {NULL, &tree->root};
    if (parent != NULL) hook = parent->left == node ? left_of(parent) : right_of(parent);
    ASSERT(*hook.link == node);
    while (left != NULL && right != NULL) {
        if (weight_of(left) > weight_of(right)) {
            hang(hook, left);
            hook = right_of(left);
            left = left->right;
        } else {
            hang(hook, right);
            hook = left_of(right);
            right = right->left;
        }
    }
    hang(hook, left != NULL ? left : right);
    tree->count--;
}

static struct tree_node *search(const struct tree *tree, uint64_t number, struct bytes name,
                                bool takes_equal) {
    struct tree_node *found = NULL;
    for (struct tree_node *node = tree->root; node != NULL;) {
        int order = compare_key(number, name, node);
        if (order == 0 && takes_equal) return node;
        if (order < 0) found = node;
        node = order < 0 ? node->left : node->right;
    }
    return found;
}

struct tree_node *tree_from(const struct tree *tree, uint64_t number, struct bytes name) {
    return search(tree, number, name, true);
}

struct tree_node *tree_after(const struct tree *tree, uint64_t number, struct bytes name) {
    return search(tree, number, name, false);
}

struct tree_node *tree_find(const struct tree *tree, uint64_t number, struct bytes name) {
    struct tree_node *node = tree_from(tree, number, name);
    return node != NULL && compare_key(number, name, node) == 0 ? node : NULL;
}

static struct tree_node *leftmost(struct tree_node *node) {
    while (node != NULL && node->left != NULL) node = node->left;
    return node;
}

struct tree_node *tree_first(const struct tree *tree) {
    return leftmost(tree->root);
}

struct tree_node *tree_next(const struct tree_node *node) {
    if (node == NULL) return NULL;
    if (node->right != NULL) return leftmost(node->right);
    while (node->parent != NULL && node->parent->right == node) node = node->parent;
    return node->parent;
}
