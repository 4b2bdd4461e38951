/* Mixed arithmetic: a single-precision filter over a made-up signal, with a histogram and statistics. */
#include <stdio.h>
#include <stdlib.h>

typedef struct { float b0, b1, b2, a1, a2, z1, z2; } Biquad;

static float apply(Biquad *f, float input) {
    float output = f->b0 * input + f->z1;
    f->z1 = f->b1 * input - f->a1 * output + f->z2;
    f->z2 = f->b2 * input - f->a2 * output;
    return output;
}

static double root(double square) {
    double guess = square / 2 + 1;
    for (int i = 0; i < 12; i++) guess = (guess + square / guess) / 2;
    return guess;
}

int main(int argc, char **argv) {
    Biquad low_pass = {0.0675f, 0.135f, 0.0675f, -1.143f, 0.413f, 0, 0};
    unsigned histogram[8] = {0};
    unsigned long long noise = 88172645463325252ull;
    double sum = 0, squares = 0;
    int count = atoi(argv[1]);
    for (int i = 0; i < count; i++) {
        noise ^= noise << 13, noise ^= noise >> 7, noise ^= noise << 17;
        float sample = apply(&low_pass, (i / 16 % 2 ? 1.0f : -1.0f) + (int)(noise % 200) / 200.0f);
        int bin = (int)((sample + 2) * 2);
        histogram[bin < 0 ? 0 : bin > 7 ? 7 : bin]++;
        sum += sample;
        squares += (double)sample * sample;
    }
    printf("mean %.4f, rms %.4f\n", sum / count, root(squares / count));
    for (int bin = 0; bin < 8; bin++) printf("%u ", histogram[bin]);
}
