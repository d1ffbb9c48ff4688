/* Habits of real clients that have gone wrong here. */
#include "rig.h"

static _Thread_local int yields;

/* Takes the place of the C library's, in the drop-in too. */
int sched_yield(void)
{
    yields++;
    return 0;
}

/* URPC drains a stopped queue by polling its send JFC and its receive JFC in turn, and gives up
   within a second. On a busy machine, a yield for each record would take longer than that. */
static void draining_beside_an_empty_jfc_keeps_the_core(void)
{
    rig_t r = rig_open(URMA_TM_RC);
    urma_jfc_t *empty = urma_create_jfc(r.ctx, &(urma_jfc_cfg_t){.depth = DEPTH});
    CHECK(empty);
    urma_sge_t sge = word(0, r.local);
    urma_jfr_wr_t receive = {.src = {&sge, 1}}, *bad;
    for (int i = 0; i < DEPTH; i++)
        OK(urma_post_jfr_wr(r.jfr, &receive, &bad));

    urma_cr_t cr;
    for (int i = 0; i < 1000; i++)
        CHECK(urma_poll_jfc(empty, 1, &cr) == 0);
    CHECK(yields > 0);

    OK(urma_modify_jfr(r.jfr, &(urma_jfr_attr_t){.mask = JFR_STATE, .state = URMA_JFR_STATE_ERROR}));
    yields = 0;
    for (int i = 0; i < DEPTH; i++) {
        CHECK(urma_poll_jfc(r.jfc, 1, &cr) == 1 && cr.status == URMA_CR_WR_FLUSH_ERR);
        CHECK(urma_poll_jfc(empty, 1, &cr) == 0);
    }
    CHECK(yields == 0);
    OK(urma_delete_jfc(empty));
    rig_close(r);
}

/* A copy at an odd address, which lasts until the process ends. */
static void *askew(const void *value, size_t size)
{
    static _Alignas(8) char arena[4096];
    static size_t used;
    char *copy = arena + used + 1;
    used += (size + 8) & ~7;
    CHECK(used <= sizeof arena);
    return memcpy(copy, value, size);
}

#define ASKEW(type, ...) ((type *)askew(&(type){__VA_ARGS__}, sizeof(type)))

/* UMQ imports a jetty from where its description lies in a packed message. */
static void structs_need_not_be_aligned(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_token_t *token = ASKEW(urma_token_t, TOKEN);
    urma_jfs_cfg_t cfg = send_cfg(r.jfc, URMA_TM_RM);
    urma_jfs_t *jfs = urma_create_jfs(r.ctx, askew(&cfg, sizeof cfg));
    CHECK(jfs);
    urma_target_jetty_t *peer = urma_import_jetty(r.ctx, ASKEW(urma_rjetty_t,
        .jetty_id = r.jetty->jetty_id, .trans_mode = URMA_TM_RM, .type = URMA_JETTY), token);
    CHECK(peer);
    urma_target_jetty_t *jfr = urma_import_jfr(r.ctx, ASKEW(urma_rjfr_t,
        .jfr_id = r.jfr->jfr_id, .trans_mode = URMA_TM_RM), token);
    CHECK(jfr);
    urma_target_seg_t *seg = urma_import_seg(r.ctx, askew(&r.local->seg, sizeof(urma_seg_t)), token, 0,
                                             (urma_import_seg_flag_t){.value = 0});
    CHECK(seg);

    urma_sge_t *at[5];
    for (int i = 0; i < 5; i++) {
        urma_sge_t sge = word(i, i == 1 ? seg : r.local);
        at[i] = askew(&sge, sizeof sge);
        words[i] = 100 + i;
    }
    urma_sge_t *unimported = ASKEW(urma_sge_t, .addr = (uintptr_t)&words[4], .len = 8,
        .user_tseg = ASKEW(urma_user_tseg_t, .token_id = r.local->seg.token_id, .token_value = {TOKEN},
                           .attr.bs.token_policy = URMA_TOKEN_PLAIN_TEXT));
    urma_jfs_wr_flag_t flag = {.bs.complete_enable = 1};
    urma_jfs_wr_t *send = ASKEW(urma_jfs_wr_t, .opcode = URMA_OPC_SEND, .flag = flag, .tjetty = jfr,
                                .send.src = {at[0], 1});
    urma_jfs_wr_t *add = ASKEW(urma_jfs_wr_t, .opcode = URMA_OPC_FADD, .flag = flag, .tjetty = peer,
                               .faa = {.dst = at[1], .src = at[2], .operand = 7}, .next = send);
    urma_jfs_wr_t *write = ASKEW(urma_jfs_wr_t, .opcode = URMA_OPC_WRITE, .flag = flag, .tjetty = peer,
                                 .rw = {.src = {at[0], 1}, .dst = {unimported, 1}}, .next = add);
    OK(urma_post_jfr_wr(r.jfr, ASKEW(urma_jfr_wr_t, .src = {at[3], 1}), ASKEW(urma_jfr_wr_t *, NULL)));
    OK(urma_post_jfs_wr(jfs, write, ASKEW(urma_jfs_wr_t *, NULL)));

    urma_cr_t cr = {.status = URMA_CR_LOC_LEN_ERR};
    void *record = askew(&cr, sizeof cr);
    time_t deadline = time(NULL) + 120;
    for (int taken = 0; taken < 4;) {
        int polled = urma_poll_jfc(r.jfc, 1, record);
        memcpy(&cr, record, sizeof cr);
        CHECK(polled == 0 ? time(NULL) < deadline : polled == 1 && cr.status == URMA_CR_SUCCESS);
        taken += polled;
    }
    CHECK(words[1] == 108 && words[2] == 101 && words[3] == 100 && words[4] == 100);

    OK(urma_unimport_seg(seg));
    OK(urma_unimport_jfr(jfr));
    OK(urma_unimport_jetty(peer));
    OK(urma_delete_jfs(jfs));
    rig_close(r);
}

/* As the UMQ of v25.12.0 does. */
static void imports_share_a_tp(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_token_t token = {TOKEN};
    urma_target_jetty_t *jetty = urma_import_jetty(r.ctx, &(urma_rjetty_t){
        .jetty_id = r.jetty->jetty_id, .trans_mode = URMA_TM_RM, .type = URMA_JETTY,
        .flag.bs.share_tp = 1}, &token);
    urma_target_jetty_t *jfr = urma_import_jfr(r.ctx, &(urma_rjfr_t){
        .jfr_id = r.jfr->jfr_id, .trans_mode = URMA_TM_RM, .flag.bs.share_tp = 1}, &token);
    CHECK(jetty && jfr && jetty->flag.bs.share_tp);
    OK(urma_unimport_jfr(jfr));
    OK(urma_unimport_jetty(jetty));
    rig_close(r);
}

MAIN(CASE(draining_beside_an_empty_jfc_keeps_the_core), CASE(structs_need_not_be_aligned),
     CASE(imports_share_a_tp))
