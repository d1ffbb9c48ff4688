/* What a bonding device does where the hardware provider hides it from the conformance suite. It
   needs only liburma, so that it runs on UMDK's own device too. */
#include "rig.h"

#include <urma_provider.h>

int main(void)
{
    rig_t e;
    urma_token_t token = {TOKEN};
    OK(urma_init(NULL));
    CHECK(e.ctx = urma_create_context(urma_get_device_by_name("bonding_dev_0"), 0));
    CHECK(e.jfce = urma_create_jfce(e.ctx));
    CHECK(e.jfc = urma_create_jfc(e.ctx, &(urma_jfc_cfg_t){.depth = 1024, .jfce = e.jfce}));
    CHECK(e.jfr = urma_create_jfr(e.ctx, &(urma_jfr_cfg_t){
        .depth = DEPTH, .trans_mode = URMA_TM_RC, .max_sge = 1, .jfc = e.jfc}));
    CHECK(e.jetty = urma_create_jetty(e.ctx, &(urma_jetty_cfg_t){
        .flag.bs.share_jfr = 1, .jfs_cfg = send_cfg(e.jfc, URMA_TM_RC), .shared.jfr = e.jfr}));
    CHECK(e.local = urma_register_seg(e.ctx, &(urma_seg_cfg_t){
        .va = (uintptr_t)words, .len = sizeof words, .flag.bs.access = URMA_ACCESS_READ | URMA_ACCESS_WRITE}));
    urma_rjetty_t itself = {.jetty_id = e.jetty->jetty_id, .trans_mode = URMA_TM_RC, .type = URMA_JETTY};
    CHECK(e.peer = urma_import_jetty(e.ctx, &itself, &token));
    CHECK(e.remote = urma_import_seg(e.ctx, &e.local->seg, &token, 0, (urma_import_seg_flag_t){.value = 0}));
    OK(urma_bind_jetty(e.jetty, e.peer));

    CHECK(e.ctx->ops->query_jfr && !e.ctx->ops->query_jetty && !e.ctx->ops->create_notifier);
    CHECK(urma_delete_jfce(e.jfce) == URMA_FAIL);
    CHECK(urma_delete_jfc(e.jfc) == URMA_EAGAIN && urma_delete_jfr(e.jfr) == URMA_EAGAIN);
    urma_jfr_attr_t attr = {.state = 77, .rx_threshold = 77};
    OK(urma_query_jfr(e.jfr, &(urma_jfr_cfg_t){0}, &attr));
    CHECK(attr.state == 77 && attr.rx_threshold == 0);
    urma_jfc_t *jfc = urma_create_jfc(e.ctx, &(urma_jfc_cfg_t){.depth = 16});
    CHECK(jfc && urma_rearm_jfc(jfc, false) == URMA_EINVAL);
    OK(urma_delete_jfc(jfc));

    /* A request needs its target even on RC, and a NOP refuses its whole list. */
    urma_sge_t dst = word(0, e.remote), src = word(1, e.local);
    urma_jfs_wr_t wr = write_wr(&e, &dst, &src), nop = {.opcode = URMA_OPC_NOP, .tjetty = e.peer}, *bad;
    wr.tjetty = NULL;
    CHECK(urma_post_jetty_send_wr(e.jetty, &wr, &bad) == URMA_EINVAL);
    wr.tjetty = e.peer;
    wr.next = &nop;
    CHECK(urma_post_jetty_send_wr(e.jetty, &wr, &bad) == URMA_EINVAL);
    wr.next = NULL;
    wr.user_ctx = 5;
    OK(urma_rearm_jfc(e.jfc, false));
    OK(urma_post_jetty_send_wr(e.jetty, &wr, &bad));
    CHECK(urma_wait_jfc(e.jfce, 1, 120000, &jfc) == 1 && jfc == e.jfc);
    urma_cr_t cr;
    complete(&e, 1, &cr);
    CHECK(cr.user_ctx == 5 && cr.local_id == e.jetty->jetty_id.id && cr.user_data != (uintptr_t)e.jetty);

    /* The binding outlives its import, and the event needs no acknowledgement. */
    OK(urma_unimport_jetty(e.peer));
    OK(urma_unbind_jetty(e.jetty));
    OK(urma_delete_jetty(e.jetty));
    OK(urma_delete_jfr(e.jfr));
    OK(urma_delete_jfc(e.jfc));
    OK(urma_delete_jfce(e.jfce));
    OK(urma_unimport_seg(e.remote));
    OK(urma_unregister_seg(e.local));
    OK(urma_delete_context(e.ctx));
    return urma_uninit();
}
