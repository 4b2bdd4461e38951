/* Parsing: a recursive-descent calculator over the lines of standard input. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

static const char *next;
static long variables[26];
static long expression(void);

static int peek(void) {
    while (*next == ' ') next++;
    return *next;
}

static long factor(void) {
    long value = 0;
    if (peek() == '(') {
        next++;
        value = expression();
        if (peek() != ')') { puts("missing )"); exit(1); }
        next++;
    } else if (peek() == '-') {
        next++;
        value = -factor();
    } else if (islower(peek())) {
        value = variables[*next++ - 'a'];
    } else {
        while (isdigit(*next)) value = value * 10 + (*next++ - '0');
    }
    return value;
}

static long term(void) {
    long value = factor();
    while (peek() == '*' || peek() == '/' || peek() == '%') {
        char operator = *next++;
        long right = factor();
        value = operator == '*' ? value * right : !right ? 0 : operator == '/' ? value / right : value % right;
    }
    return value;
}

static long expression(void) {
    long value = term();
    while (peek() == '+' || peek() == '-') value += *next++ == '+' ? term() : -term();
    return value;
}

int main(void) {
    char line[200];
    while (fgets(line, sizeof line, stdin)) {
        next = line + 2;
        printf("%c = %ld\n", line[0], variables[line[0] - 'a'] = expression() % 100003);
    }
}
