/* Prints what a log callback gets: a refusal, and two lines of the program's own, as dlock writes them. */
#include "rig.h"

bool urma_log_drop(urma_vlog_level_t level);
void urma_log(const char *function, int line, urma_vlog_level_t level, const char *format, ...);
void urma_log_loc(const char *file, const char *function, int line, urma_vlog_level_t level, const char *format, ...);

static void print(int level, char *message)
{
    printf("<%d>%s", level, message);
}

int main(void)
{
    OK(urma_register_log_func(print));
    CHECK(urma_delete_jfs(NULL) == URMA_EINVAL);
    if (!urma_log_drop(URMA_VLOG_LEVEL_ERR))
        urma_log("locking", 7, URMA_VLOG_LEVEL_ERR, "lock %d of %s took %.1f s, %lu%%\n", 3, "mine", 0.5, 99UL);
    if (!urma_log_drop(URMA_VLOG_LEVEL_DEBUG))
        urma_log_loc("lock.c", "unlocking", 9, URMA_VLOG_LEVEL_DEBUG, "%s %s", "fine", "detail");
    return urma_unregister_log_func();
}
