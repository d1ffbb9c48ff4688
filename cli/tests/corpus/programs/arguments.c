/* Arguments that no call refuses, and that a device may still punish. */
#include "rig.h"

/* What a struct on the stack holds if only its known fields are set. */
#define LEFT_OVER 0xa5a5a5a5u

static void write_one(uint32_t flags)
{
    if (rank == 0) {
        post(WRITE, mem, LEN, .flags = flags);
        complete(1);
    }
}

PROGRAM(garbage_in_a_requests_flags, .once = true)
{
    urma_jfs_wr_flag_t flag = {.bs.reserved = bug ? LEFT_OVER >> 10 : 0};
    write_one(flag.value);
}

/* The flag promises a longer struct, which a bonding device would read. */
PROGRAM(extension_flag_on_a_plain_request, .once = true)
{
    urma_jfs_wr_flag_t flag = {.bs.has_drv_ext = bug};
    write_one(flag.value);
}

PROGRAM(garbage_in_a_jfcs_flags, .nodes = 1, .once = true)
{
    urma_jfc_cfg_t cfg = {.depth = DEPTH, .flag.bs.reserved = bug ? LEFT_OVER >> 4 : 0};
    OK(urma_delete_jfc(urma_create_jfc(me.ctx, &cfg)));
}

PROGRAM(garbage_in_a_send_queues_flags, .nodes = 1, .once = true)
{
    urma_jfs_cfg_t cfg = send_cfg(me.send_jfc);
    cfg.flag.bs.reserved = bug ? LEFT_OVER >> 15 : 0;
    OK(urma_delete_jetty(new_jetty(cfg)));
}

PROGRAM(extension_flag_on_a_plain_jfr, .nodes = 1, .once = true)
{
    urma_jfr_cfg_t cfg = recv_cfg(me.recv_jfc);
    cfg.flag.bs.has_drv_ext = bug;
    OK(urma_delete_jfr(urma_create_jfr(me.ctx, &cfg)));
}

PROGRAM(garbage_in_a_segments_flags, .nodes = 1, .once = true)
{
    urma_seg_cfg_t cfg = seg_cfg(mem, PAGE);
    cfg.flag.bs.reserved = bug ? LEFT_OVER >> 14 : 0;
    OK(urma_unregister_seg(urma_register_seg(me.ctx, &cfg)));
}

PROGRAM(garbage_in_an_imports_flags, .once = true)
{
    urma_rjetty_t remote = rjetty_of(!rank);
    remote.flag.bs.reserved = bug ? LEFT_OVER >> 14 : 0;
    OK(urma_unimport_jetty(import_jetty(remote)));
}

/* A priority selects a service level, which is tied to RTP or to CTP (NEW-7). */
PROGRAM(priority_of_ctp_on_rtp, .once = true, .wrong_priority = bug)
{
    write_one(0);
}

PROGRAM(priority_of_rtp_on_ctp, .once = true, .ctp = true, .wrong_priority = bug)
{
    write_one(0);
}

static bool is_sender(void)
{
    if (rank == 1)
        receive(mem, 4 * PAGE);
    barrier();
    if (rank == 1)
        arrival();
    return rank == 0;
}

/* A SEND on CTP has at most 4 KiB (CAP-2). */
PROGRAM(long_send_on_ctp, .once = true, .ctp = bug)
{
    if (is_sender()) {
        post(SEND, mem, 2 * PAGE);
        complete(1);
    }
}

PROGRAM(header_makes_a_send_too_long_for_ctp, .once = true, .ctp = true)
{
    enum { HEADER = 32 };
    if (is_sender()) {
        post(SEND_IMM, mem, HEADER, .tail = mem + PAGE, .tail_len = bug ? PAGE : PAGE - HEADER);
        complete(1);
    }
}

/* An rnr_retry of 7 may mean seven times, and not for ever (RNR-2). */
PROGRAM(send_long_before_its_receive, .once = true)
{
    if (rank == 0) {
        barrier();
        post(SEND, mem, LEN);
        complete(1);
    } else {
        BUG_SWAPS((usleep(100000), receive(mem, LEN)), barrier());
        arrival();
    }
}

/* ---- Room for records (JFC-6, POST-5) ---- */

static void use_jfc_of_depth(uint32_t depth, int jetties, int writes_each)
{
    urma_jfc_t *jfc = urma_create_jfc(me.ctx, &(urma_jfc_cfg_t){.depth = depth});
    urma_jetty_t *jetty[jetties];
    for (int i = 0; i < jetties; i++) {
        jetty[i] = new_jetty(send_cfg(jfc));
        for (int n = 0; n < writes_each; n++)
            post(WRITE, mem, 8, .at = PAGE + 8 * (i * writes_each + n), .jetty = jetty[i]);
    }
    /* The program is busy with something else. */
    usleep(20000);
    for (int left = jetties * writes_each; left > 0; left--) {
        urma_cr_t cr;
        for (int tries = 0; urma_poll_jfc(jfc, 1, &cr) != 1; usleep(1000))
            MUST(++tries < (bug ? 100 : 30000));
    }
    for (int i = 0; i < jetties; i++)
        OK(urma_delete_jetty(jetty[i]));
    OK(urma_delete_jfc(jfc));
}

PROGRAM(jfc_sized_for_one_of_its_queues, .once = true)
{
    if (rank == 0)
        use_jfc_of_depth((bug ? 1 : 3) * (DEPTH + 1), 3, 1);
}

PROGRAM(jfc_without_room_for_markers, .once = true)
{
    if (rank == 0)
        use_jfc_of_depth(2 * (bug ? DEPTH : DEPTH + 1), 2, 1);
}

PROGRAM(jfc_overflows, .once = true)
{
    if (rank == 0)
        use_jfc_of_depth(bug ? DEPTH : 2 * (DEPTH + 1), 2, DEPTH);
}

/* Only a polled record frees the slots of a send queue. */
PROGRAM(no_request_ever_signalled, .once = true)
{
    for (int i = 1; rank == 0 && i <= 8 * DEPTH; i++) {
        bool signalled = !bug && i % DEPTH == 0;
        post(WRITE, mem, 8, .at = 8 * i, .unsignalled = !signalled);
        complete(signalled);
    }
}
