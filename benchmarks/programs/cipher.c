/* Bits: the XTEA block cipher in a chain. Its values are as good as random, the worst case for a trace's size. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const uint32_t key[4] = {0x01234567, 0x89abcdef, 0xfedcba98, 0x76543210};

static void encipher(uint32_t block[2]) {
    uint32_t left = block[0], right = block[1], sum = 0;
    for (int round = 0; round < 32; round++) {
        left += (((right << 4) ^ (right >> 5)) + right) ^ (sum + key[sum & 3]);
        sum += 0x9e3779b9;
        right += (((left << 4) ^ (left >> 5)) + left) ^ (sum + key[sum >> 11 & 3]);
    }
    block[0] = left;
    block[1] = right;
}

int main(int argc, char **argv) {
    uint32_t block[2] = {1, 2};
    for (int i = 0, count = atoi(argv[1]); i < count; i++) encipher(block);
    printf("%08x%08x\n", block[0], block[1]);
}
