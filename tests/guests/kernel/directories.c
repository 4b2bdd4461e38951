#include "show.h"
#include <dirent.h>

int main(void) {
    char text[4096] = "";
    struct dirent **names;
    SHOW(mkdir("a", 0755));
    SHOW(mkdir("a", 0755));
    SHOW(mkdir("a/b/c", 0755));
    SHOW(close(creat("a/file", 0644)));
    SHOW(symlink("../input", "a/link"));
    SHOW(symlink("loop", "loop"));
    SHOW(open("loop", O_RDONLY));
    SHOW(open("a/link", O_RDONLY | O_NOFOLLOW));
    SHOW(open("a/file/", O_RDONLY));
    SHOW(open("a", O_WRONLY));
    SHOW(rmdir("a"));
    SHOW(unlink("a"));
    SHOW(rename("a", "a/inside"));
    SHOW(rename("input", "a"));
    SHOW(rename("a", "b"));
    SHOW(link("b/file", "b/twin"));
    SHOW(write(open("b/twin", O_WRONLY), "both", 4));
    SHOW(read(open("b/link", O_RDONLY), text, 5));
    SHOW(readlink("b/link", text + 5, 6));
    puts(text);
    SHOW(rename("input", "b/moved"));
    SHOW(access("input", F_OK));
    SHOW(unlink("loop"));
    SHOW(chdir("b"));
    puts(getcwd(text, sizeof text));
    for (int i = 0, count = scandir(".", &names, 0, alphasort); i < count; i++)
        printf("%s %d\n", names[i]->d_name, names[i]->d_type);
}
