/* Pointers: a search tree that is built, pruned, walked and freed. */
#include <stdio.h>
#include <stdlib.h>

struct node { int key, count; struct node *left, *right; };

static struct node *insert(struct node *root, int key) {
    if (!root) {
        root = calloc(1, sizeof *root);
        root->key = key;
    }
    if (key < root->key) root->left = insert(root->left, key);
    else if (key > root->key) root->right = insert(root->right, key);
    else root->count++;
    return root;
}

static struct node *drop_least(struct node *root) {
    struct node **link = &root, *least;
    while ((*link)->left) link = &(*link)->left;
    least = *link;
    *link = least->right;
    free(least);
    return root;
}

static int walk(struct node *root) {
    if (!root) return 0;
    int left = walk(root->left);
    if (root->count > 2) printf("%d x%d\n", root->key, root->count);
    int right = walk(root->right);
    free(root);
    return 1 + (left > right ? left : right);
}

int main(int argc, char **argv) {
    struct node *root = NULL;
    unsigned seed = 7;
    for (int i = 0, n = atoi(argv[1]); i < n; i++) {
        seed = seed * 1103515245 + 12345;
        root = insert(root, (seed >> 16) % (n / 2 + 50));
        if (i % 16 == 15) root = drop_least(root);
    }
    printf("height %d\n", walk(root));
}
