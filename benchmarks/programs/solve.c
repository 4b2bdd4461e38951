/* Floating point: Gaussian elimination with pivoting, a number of times. */
#include <stdio.h>
#include <stdlib.h>

enum { N = 8 };
static double a[N][N + 1], x[N];

static double magnitude(double value) { return value < 0 ? -value : value; }

static void eliminate(int column) {
    int pivot = column;
    for (int row = column + 1; row < N; row++)
        if (magnitude(a[row][column]) > magnitude(a[pivot][column])) pivot = row;
    for (int k = 0; k <= N; k++) {
        double kept = a[column][k];
        a[column][k] = a[pivot][k];
        a[pivot][k] = kept;
    }
    for (int row = column + 1; row < N; row++) {
        double factor = a[row][column] / a[column][column];
        for (int k = column; k <= N; k++) a[row][k] -= factor * a[column][k];
    }
}

int main(int argc, char **argv) {
    double total = 0;
    for (int round = 0, rounds = atoi(argv[1]); round < rounds; round++) {
        for (int row = 0; row < N; row++)
            for (int k = 0; k <= N; k++) a[row][k] = (row * 7 + k * k * 3 + round) % 11 + 1.0 / (row + k + 1);
        for (int column = 0; column < N; column++) eliminate(column);
        for (int row = N - 1; row >= 0; row--) {
            x[row] = a[row][N];
            for (int k = row + 1; k < N; k++) x[row] -= a[row][k] * x[k];
            total += x[row] /= a[row][row];
        }
    }
    printf("%.6f %d\n", total, (int)(x[0] * 1000));
}
