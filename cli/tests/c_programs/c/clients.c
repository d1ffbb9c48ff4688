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

MAIN(CASE(draining_beside_an_empty_jfc_keeps_the_core))
