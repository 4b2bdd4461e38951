/* Structures: shortest paths over adjacency lists, sorted by the library with a callback. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct road { int to; unsigned short length; struct road *next; };
struct town { char name[8]; int distance; _Bool settled; struct road *roads; };

static void connect(struct town *from, int to, int length) {
    struct road *road = malloc(sizeof *road);
    *road = (struct road){to, length, from->roads};
    from->roads = road;
}

static int nearer(const void *first, const void *second) {
    const struct town *a = first, *b = second;
    return a->distance != b->distance ? (a->distance > b->distance) - (a->distance < b->distance) : strcmp(a->name, b->name);
}

int main(int argc, char **argv) {
    int count = atoi(argv[1]);
    struct town *towns = calloc(count, sizeof *towns);
    for (int i = 0; i < count; i++) {
        memcpy(towns[i].name, (char[]){'a' + i % 26, 'a' + i / 26 % 26, 0}, 3);
        towns[i].distance = i ? INT_MAX : 0;
        for (int k = 1; k < 8; k *= 2) connect(&towns[i], (i * k + k) % count, (i * 37 + k * 11) % 50 + 1);
    }
    for (;;) {
        struct town *best = NULL;
        for (struct town *town = towns; town < towns + count; town++)
            if (!town->settled && town->distance != INT_MAX && (!best || town->distance < best->distance)) best = town;
        if (!best) break;
        best->settled = 1;
        for (struct road *road = best->roads; road; road = road->next)
            if (best->distance + road->length < towns[road->to].distance) towns[road->to].distance = best->distance + road->length;
    }
    qsort(towns, count, sizeof *towns, nearer);
    for (int i = 0; i < count; i += 5) printf("%s %d\n", towns[i].name, towns[i].distance);
}
