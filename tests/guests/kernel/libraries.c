#include "show.h"
#include <dlfcn.h>
#include <locale.h>
#include <pwd.h>

static __thread int local = 5;

int main(void) {
    double (*root)(double) = dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt");
    printf("%f %d %s\n", root(27), local, setlocale(LC_ALL, "C.UTF-8"));
    SHOW(mbstowcs(0, "\xc3\xa9t\xc3\xa9", 0));
    puts(getpwuid(0)->pw_name);
}
