/* Writes, renames and deletes the files around it, and prints what it then sees. */
#include <stdio.h>
#include <unistd.h>

int main(void) {
    char text[16] = "";
    FILE *file = fopen("changed", "w+");
    fputs("spoilt", file);
    rewind(file);
    fgets(text, sizeof text, file);
    fclose(file);
    fclose(fopen("new", "w"));
    rename("renamed", "elsewhere");
    unlink("deleted");
    printf("%s, %s, %s\n", text[0] == 's' ? "changed" : "same", access("elsewhere", F_OK) ? "stayed" : "moved",
           access("deleted", F_OK) ? "gone" : "there");
}
