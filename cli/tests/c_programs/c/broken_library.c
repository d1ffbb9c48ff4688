/* A liburma that is the drop-in, but for a call that crashes and, on demand, one that never returns. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <urma_api.h>

/* Makes the drop-in a dependency, where all other functions are found. */
void *const dependency = (void *)urma_uninit;

urma_status_t urma_init(urma_init_attr_t *attr)
{
    while (getenv("HANG_AT_INIT"))
        pause();
    __typeof__(urma_init) *next = dlsym(RTLD_NEXT, "urma_init");
    return next(attr);
}

urma_status_t urma_rearm_jfc(urma_jfc_t *jfc, bool solicited_only)
{
    (void)jfc;
    (void)solicited_only;
    return raise(SIGABRT);
}
