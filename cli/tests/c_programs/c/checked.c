/* Correct programs whose calls come into the checker at awkward moments. */
#include "rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static rig_t r;
static atomic_int count, done;

static void call_back(int level, char *line)
{
    (void)level, (void)line;
    urma_target_seg_t *seg = urma_import_seg(r.ctx, &r.local->seg, &(urma_token_t){TOKEN}, 0, (urma_import_seg_flag_t){0});
    OK(urma_unimport_seg(seg));
    count++;
}

static void log_callback_calls_the_library(void)
{
    alarm(60);
    r = rig_open(URMA_TM_RM);
    OK(urma_register_log_func(call_back));
    urma_sge_t src = word(0, r.local), dst = word(1, r.remote);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    src.len = dst.len = sizeof words;
    wr.flag.bs.inline_flag = 1;
    CHECK(urma_post_jetty_send_wr(r.jetty, &wr, &bad) != URMA_SUCCESS && count > 0);
    OK(urma_unregister_log_func());
    rig_close(r);
}

static void list_devices(int level, char *line)
{
    (void)level, (void)line;
    int found;
    if (count++ == 0)
        CHECK(!urma_get_device_list(&found));
}

/* Its address is not this host's, so the provider refuses to start. */
static void log_callback_calls_the_library_while_init_fails(void)
{
    alarm(60);
    CHECK(!setenv("SOFT_URMA_ADDR", "192.0.2.1", 1));
    OK(urma_register_log_func(list_devices));
    CHECK(urma_init(NULL) != URMA_SUCCESS && count > 0);
}

static void *take_records(void *unused)
{
    for (urma_cr_t cr; !done;)
        CHECK(urma_poll_jfc(r.jfc, 1, &cr) == 0 || cr.user_ctx == 7);
    return unused;
}

/* Each record either vanishes with its queue or comes as it was posted. */
static void queues_go_while_threads_poll(void)
{
    r = rig_open(URMA_TM_RM);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_create(&threads[i], NULL, take_records, NULL));
    for (int round = 0; round < 300; round++) {
        urma_jfs_cfg_t cfg = send_cfg(r.jfc, URMA_TM_RM);
        urma_jfs_t *jfs = urma_create_jfs(r.ctx, &cfg);
        urma_jfs_wr_t nop = {.opcode = URMA_OPC_NOP, .flag.bs.complete_enable = 1, .user_ctx = 7}, *bad;
        for (int i = 0; i < 16; i++)
            OK(urma_post_jfs_wr(jfs, &nop, &bad));
        OK(urma_delete_jfs(jfs));
    }
    done = 1;
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_join(threads[i], NULL));
    rig_close(r);
}

MAIN(CASE(log_callback_calls_the_library), CASE(log_callback_calls_the_library_while_init_fails),
     CASE(queues_go_while_threads_poll))
