/* Two binary trees over a group's ranks, laid onto the fabric. */
#ifndef COLLECTIVES_ALGORITHMS_TREE_LAYOUT_H
#define COLLECTIVES_ALGORITHMS_TREE_LAYOUT_H

#include "fabric/group.h"

#define TREE_COUNT 2
#define TREE_CHILDREN 2

struct tree_node {
    uint32_t parent; /* NO_RANK at the root */
    uint32_t children[TREE_CHILDREN];
    uint32_t child_count;
    uint32_t lane_up;   /* to the parent */
    uint32_t lane_down; /* from it */
    /* Numbered depth first, its subtree is the nodes from `number` up to `number + size`. */
    uint32_t number;
    uint32_t size;
};

struct tree_pair {
    struct tree_node *nodes[TREE_COUNT]; /* by rank */
    uint32_t roots[TREE_COUNT];
};

/* The parent of a rank in the classic double binary tree, which ignores the fabric. */
uint32_t double_tree_parent(uint32_t ranks, uint32_t tree, uint32_t rank);

int tree_pair_lay(const struct group *group, struct tree_pair *pair, struct error *err);
void tree_pair_free(struct tree_pair *pair);

#endif
