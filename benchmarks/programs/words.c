/* Strings: word frequencies in a hash table, and the text again in upper case. */
#include <stdio.h>
#include <string.h>

enum { SLOTS = 256, LONGEST = 23 };
static struct { char word[LONGEST + 1]; int count; } table[SLOTS];

static void count(const char *word) {
    unsigned hash = 2166136261u;
    for (const char *letter = word; *letter; letter++) hash = (hash ^ *letter) * 16777619u;
    for (int tries = 0; tries < SLOTS; tries++) {
        int slot = (hash + tries) % SLOTS;
        if (!table[slot].count) strcpy(table[slot].word, word);
        if (!strcmp(table[slot].word, word)) { table[slot].count++; return; }
    }
}

int main(void) {
    char word[LONGEST + 1];
    int length = 0, letter;
    while ((letter = getchar()) != EOF) {
        int is_letter = (letter | 32) >= 'a' && (letter | 32) <= 'z';
        putchar(is_letter ? letter & ~32 : letter);
        if (is_letter && length < LONGEST) {
            word[length++] = letter | 32;
        } else if (length) {
            word[length] = 0;
            count(word);
            length = 0;
        }
    }
    for (int slot = 0; slot < SLOTS; slot++)
        if (table[slot].count > 3) printf("%s %d\n", table[slot].word, table[slot].count);
}
