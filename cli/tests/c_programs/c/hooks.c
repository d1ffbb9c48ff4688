/* soft_urma.h: a fault from the moment that the program chooses, and the counters that show it. */
#include "rig.h"

#include <soft_urma.h>

static uint64_t counter(const char *name)
{
    uint64_t value;
    OK(soft_urma_get_counter(name, &value));
    return value;
}

int main(void)
{
    uint64_t value;
    CHECK(soft_urma_set_faults && soft_urma_set_faults("loss=1%") == ENODEV);
    rig_t r = rig_open(URMA_TM_RM);
    CHECK(soft_urma_set_faults("lose=1%") == EINVAL && soft_urma_set_faults(NULL) == EINVAL);
    CHECK(soft_urma_get_counter("no_such", &value) == EINVAL);

    urma_sge_t dst = word(0, r.remote), src = word(1, r.local);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    urma_cr_t cr;
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
    complete(&r, 1, &cr);
    CHECK(counter("requests_completed") == 1 && counter("requests_failed") == 0);

    OK(soft_urma_set_faults("fail=write:1:REM_ACCESS_ABORT_ERR"));
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
    while (urma_poll_jfc(r.jfc, 1, &cr) == 0)
        sched_yield();
    CHECK(cr.status == URMA_CR_REM_ACCESS_ABORT_ERR && counter("requests_failed") == 1);
    rig_close(r);
    return 0;
}
