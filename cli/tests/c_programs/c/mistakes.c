/* Each case makes the mistake that it is named after, and no other, and succeeds. */
#include "rig.h"

static void unsignalled_queue_full(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_sge_t src = word(0, r.local), dst = word(1, r.remote);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    wr.flag.bs.complete_enable = 0;
    for (int i = 0; i < DEPTH; i++)
        OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
    CHECK(urma_post_jetty_send_wr(r.jetty, &wr, &bad) == URMA_ENOMEM);
    rig_close(r);
}

static void jfc_too_small(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_jfc_t *jfc = urma_create_jfc(r.ctx, &(urma_jfc_cfg_t){.depth = 2});
    urma_jfs_cfg_t cfg = send_cfg(jfc, URMA_TM_RM);
    urma_jfs_t *jfs = urma_create_jfs(r.ctx, &cfg);
    urma_jfs_wr_t nop = {.opcode = URMA_OPC_NOP, .flag.bs.complete_enable = 1}, *bad;
    for (int i = 0; i < 3; i++)
        OK(urma_post_jfs_wr(jfs, &nop, &bad));
    OK(urma_delete_jfs(jfs));
    OK(urma_delete_jfc(jfc));
    rig_close(r);
}

static void unregistered_in_use(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_target_seg_t *seg = urma_register_seg(r.ctx, &(urma_seg_cfg_t){
        .va = (uintptr_t)words, .len = sizeof words, .flag.bs.access = URMA_ACCESS_LOCAL_ONLY});
    /* With no receive posted, this SEND is retried for ever. */
    urma_sge_t src = word(0, seg);
    urma_jfs_wr_t wr = {.opcode = URMA_OPC_SEND, .flag.bs.complete_enable = 1, .tjetty = r.peer,
                        .send.src = {&src, 1}}, *bad;
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
    OK(urma_unregister_seg(seg));
    rig_close(r);
}

static void unacknowledged_events(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_ack_jfc(&r.jfc, &(uint32_t){1}, 1);
    rig_close(r);
}

static void alive_at_uninit(void)
{
    rig_open(URMA_TM_RM);
    OK(urma_uninit());
}

MAIN(CASE(unsignalled_queue_full), CASE(jfc_too_small), CASE(unregistered_in_use), CASE(unacknowledged_events),
     CASE(alive_at_uninit))
