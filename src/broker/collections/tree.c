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

void tree_add(struct tree *tree, struct tree_node *node, uint64_t number, struct bytes name) {
    *node = (struct tree_node){.number = number, .name = name};
    struct tree_node **link = &tree->root;
    while (*link != NULL && weight_of(*link) > weight_of(node))
        link = comes_before(node, *link) ? &(*link)->left : &(*link)->right;

    /* The subtree that the node takes the place of is split between its two sides. */
    struct tree_node *rest = *link, **left = &node->left, **right = &node->right;
    while (rest != NULL) {
        if (comes_before(node, rest)) {
            *right = rest;
            right = &rest->left;
            rest = rest->left;
        } else {
            *left = rest;
            left = &rest->right;
            rest = rest->right;
        }
    }
    *left = *right = NULL;
    *link = node;
    tree->count++;
}

void tree_remove(struct tree *tree, struct tree_node *node) {
    struct tree_node **link = &tree->root;
    while (*link != node) {
        ASSERT(*link != NULL);
        link = comes_before(node, *link) ? &(*link)->left : &(*link)->right;
    }
    struct tree_node *left = node->left, *right = node->right;
    while (left != NULL && right != NULL) {
        if (weight_of(left) > weight_of(right)) {
            *link = left;
            link = &left->right;
            left = left->right;
        } else {
            *link = right;
            link = &right->left;
            right = right->left;
        }
    }
    *link = left != NULL ? left : right;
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

struct tree_node *tree_first(const struct tree *tree) {
    struct tree_node *node = tree->root;
    while (node != NULL && node->left != NULL) node = node->left;
    return node;
}
