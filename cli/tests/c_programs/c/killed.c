/* killed kill|_exit|stay [mistaken]: uses the device, and gives the library no chance to finish. */
#include "rig.h"

#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    rig_t r = rig_open(URMA_TM_RM);
    OK(urma_delete_context(urma_create_context(r.ctx->dev, 0)));
    urma_sge_t src = word(0, r.local), dst = word(1, r.remote);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    for (int i = 0; i < 2; i++) {
        urma_cr_t cr;
        OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
        complete(&r, 1, &cr);
    }
    for (int i = 0; argc > 2 && i < 3; i++)
        urma_ack_jfc(&r.jfc, &(uint32_t){1}, 1);

    if (!strcmp(argv[1], "kill"))
        raise(SIGKILL);
    if (!strcmp(argv[1], "stay")) {
        puts("staying");
        fflush(stdout);
        while (access(getenv("SOFT_URMA_RUN_DIR"), F_OK) == 0)
            usleep(10000);
    }
    _exit(0);
}
