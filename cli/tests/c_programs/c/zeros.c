/* Loads the library named first, and calls each function named after it with all arguments zero. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

typedef long (*any_function)(long, long, long, long, long, long, long, long, long);

int main(int argc, char **argv)
{
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    any_function init = library ? (any_function)dlsym(library, "urma_init") : NULL;
    for (int i = 2; init && i < argc; i++) {
        any_function function = (any_function)dlsym(library, argv[i]);
        if (!function)
            break;
        init(0, 0, 0, 0, 0, 0, 0, 0, 0);
        errno = 0;
        int result = (int)function(0, 0, 0, 0, 0, 0, 0, 0, 0);
        printf("%s %d %d\n", argv[i], result, errno);
    }
    const char *error = dlerror();
    return error ? fprintf(stderr, "%s\n", error), 1 : dlclose(library);
}
