#include "../../../src/broker/collections/tree.h"
#include "rig.h"

#define KEYS 2000

static void assert_holds(const struct tree *tree, struct tree_node *nodes, const bool *present) {
    const struct tree_node *next = tree_first(tree);
    size_t count = 0;
    for (uint64_t key = 0; key < KEYS; key++) {
        assert_ptr_equal(tree_from(tree, key, NO_NAME), next);
        assert_ptr_equal(tree_find_id(tree, key), present[key] ? &nodes[key] : NULL);
        if (!present[key]) continue;
        assert_ptr_equal(next, &nodes[key]);
        next = tree_next(next);
        count++;
    }
    assert_null(next);
    assert_int_equal(tree->count, count);
}

TEST(test_any_order_of_changes_keeps_order) {
    static struct tree_node nodes[KEYS];
    bool present[KEYS] = {0};
    struct tree tree = {0};
    uint64_t seed = 1;
    for (size_t round = 0; round < 20; round++) {
        for (size_t i = 0; i < KEYS; i++) {
            uint64_t key = random_below(&seed, KEYS);
            if (present[key])
                tree_remove(&tree, &nodes[key]);
            else
                tree_add(&tree, &nodes[key], key, NO_NAME);
            present[key] = !present[key];
        }
        assert_holds(&tree, nodes, present);
        TREE_EACH (&tree, node) {
            present[node->number] = node->number % 3 != round % 3;
            if (!present[node->number]) tree_remove(&tree, node);
        }
        assert_holds(&tree, nodes, present);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_order_of_changes_keeps_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
