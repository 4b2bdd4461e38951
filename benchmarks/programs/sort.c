/* Arrays: quicksort, with a checksum of the result. */
#include <stdio.h>
#include <stdlib.h>

static void quicksort(int *values, int low, int high) {
    if (low >= high) return;
    int pivot = values[(low + high) / 2], i = low, j = high;
    while (i <= j) {
        while (values[i] < pivot) i++;
        while (values[j] > pivot) j--;
        if (i <= j) {
            int kept = values[i];
            values[i++] = values[j];
            values[j--] = kept;
        }
    }
    quicksort(values, low, j);
    quicksort(values, i, high);
}

int main(int argc, char **argv) {
    int count = atoi(argv[1]), *values = malloc(count * sizeof *values);
    unsigned seed = 1, sum = 0;
    for (int i = 0; i < count; i++) values[i] = (seed = seed * 1103515245 + 12345) >> 12;
    quicksort(values, 0, count - 1);
    for (int i = 0; i < count; i++) sum = sum * 31 + values[i];
    printf("%d %d %u\n", values[0], values[count - 1], sum);
}
