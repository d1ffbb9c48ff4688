/* On RM, only flags order one queue's requests (ORD-1 to ORD-4), and nothing orders the bytes of
 * one message or the choice among posted receives (ORD-10). */
#include "rig.h"

/* Node 1 waits for the flag, and then for nothing else. */
static bool is_writer_of_data_and_flag(void)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        WORD(FLAG) = 1;
        return true;
    }
    await_word(FLAG);
    EXPECT(holds(mem, LEN, A));
    return false;
}

/* Likewise, with a message for a flag. */
static bool is_writer_of_data_and_message(void)
{
    if (rank == 1)
        receive(mem + PAGE, LEN);
    barrier();
    if (rank == 0) {
        fill(mem, 2 * LEN, A);
        return true;
    }
    arrival();
    EXPECT(holds(mem, LEN, A));
    return false;
}

PROGRAM(flag_after_data)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = bug ? 0 : STRONG);
        complete(2);
    }
}

PROGRAM(flag_after_data_in_one_list)
{
    if (is_writer_of_data_and_flag()) {
        post_list({WRITE, mem, LEN, .flags = bug ? 0 : RELAX, .unsignalled = true},
                  {WRITE, mem + FLAG, 8, .at = FLAG, .flags = INLINE | (bug ? 0 : STRONG)});
        complete(1);
    }
}

/* STRONG does not wait for a request that has no order. */
PROGRAM(strong_flag_after_unordered_data)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = STRONG);
        complete(2);
    }
}

PROGRAM(relaxed_flag_after_relaxed_data)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN, .flags = RELAX);
        post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = bug ? RELAX : STRONG);
        complete(2);
    }
}

/* STRONG holds its own request back, and no later one. */
PROGRAM(unordered_flag_after_strong_data)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN, .flags = STRONG);
        post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = bug ? 0 : STRONG);
        complete(2);
    }
}

/* A fence waits for READs and atomics only, though upstream's user guide says otherwise (ORD-3). */
PROGRAM(fenced_flag_after_data)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = bug ? FENCE : STRONG);
        complete(2);
    }
}

/* RC runs requests in posting order, so this code was right before it moved to RM. */
PROGRAM(code_for_rc_moved_to_rm, .rc = !bug)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN);
        post(WRITE, mem + FLAG, 8, .at = FLAG);
        complete(2);
    }
}

/* No flag orders the requests of two queues. */
PROGRAM(flag_through_another_jetty)
{
    if (is_writer_of_data_and_flag()) {
        urma_jetty_t *control = new_jetty(send_cfg(me.send_jfc));
        post(WRITE, mem, LEN, .flags = RELAX);
        BUG_SWAPS(complete(1), post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = STRONG, .jetty = control));
        complete(1);
        OK(urma_delete_jetty(control));
    }
}

/* outorder_comp rules out the flags of order (ORD-6). */
PROGRAM(flags_of_order_with_outorder_comp, .outorder = bug)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN, .flags = RELAX);
        post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = STRONG);
        complete(2);
    }
}

PROGRAM(counter_raised_after_data)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(FADD, mem + PAGE, 8, .at = FLAG, .value = 1, .flags = bug ? 0 : STRONG);
        complete(2);
    }
}

PROGRAM(lock_handed_over_after_data)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN);
        BUG_SWAPS(complete(1), post(CAS, mem + PAGE, 8, .at = FLAG, .compare = 0, .value = 1));
        complete(1);
    }
}

/* The notice covers its own WRITE, and not the one before. */
PROGRAM(notice_taken_for_earlier_writes)
{
    if (is_writer_of_data_and_flag()) {
        post(WRITE, mem, LEN / 2, .flags = bug ? 0 : RELAX);
        post(WRITE_NOTIFY, mem + LEN / 2, LEN / 2, .at = LEN / 2, .value = 1, .flags = bug ? 0 : STRONG);
        complete(2);
    }
}

PROGRAM(send_after_write)
{
    if (is_writer_of_data_and_message()) {
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(SEND, mem + LEN, 16, .flags = bug ? 0 : STRONG);
        complete(2);
    }
}

PROGRAM(immediate_taken_for_earlier_writes)
{
    if (is_writer_of_data_and_message()) {
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX, .unsignalled = true);
        post(WRITE_IMM, mem + LEN, LEN, .at = LEN, .flags = bug ? 0 : STRONG);
        complete(1);
    }
}

/* "I have read it; you may write again." */
PROGRAM(release_sent_before_the_read_is_done)
{
    if (rank == 1) {
        fill(mem, LEN, A);
        receive(mem + PAGE, LEN);
    }
    barrier();
    if (rank == 0) {
        post(READ, mem, LEN);
        post(SEND_IMM, .flags = bug ? 0 : FENCE);
        complete(2);
        EXPECT(holds(mem, LEN, A));
    } else {
        arrival();
        fill(mem, LEN, B);
    }
}

/* Node 0 makes four messages, numbered from 0, into receives that lie one after another. */
static bool is_sender_of_four(void)
{
    for (int i = 0; i < 4; i++) {
        if (rank == 0)
            fill(mem + i * LEN, LEN, A + i);
        else
            receive(mem + i * LEN, LEN);
    }
    barrier();
    return rank == 0;
}

PROGRAM(sends_expected_in_order)
{
    if (is_sender_of_four()) {
        for (int i = 0; i < 4; i++)
            post(SEND, mem + i * LEN, LEN, .flags = bug ? 0 : STRONG | COMP_ORDER);
        complete(4);
        return;
    }
    for (int i = 0; i < 4; i++)
        EXPECT(holds(BUFFER(arrival()), LEN, A + i));
}

/* STRONG orders the messages, and only comp_order their records. */
PROGRAM(records_expected_in_order_without_comp_order)
{
    if (is_sender_of_four()) {
        for (int i = 0; i < 4; i++)
            post(SEND_IMM, mem + i * LEN, LEN, .value = i, .flags = STRONG | (bug ? 0 : COMP_ORDER));
        complete(4);
    }
    barrier();
    for (uint64_t i = 0; rank == 1 && i < 4; i++)
        EXPECT(arrival().imm_data == i);
}

PROGRAM(immediates_expected_in_order)
{
    if (is_sender_of_four()) {
        for (int i = 0; i < 4; i++)
            post(WRITE_IMM, mem + i * LEN, LEN, .at = 2 * PAGE + i * LEN, .value = i, .flags = bug ? 0 : COMP_ORDER);
        complete(4);
        return;
    }
    for (uint64_t i = 0; i < 4; i++)
        EXPECT(arrival().imm_data == i);
}

/* The receiver counts its way through the buffers, and ignores user_ctx. */
PROGRAM(receives_expected_to_be_taken_in_turn)
{
    if (is_sender_of_four()) {
        for (int i = 0; i < 4; i++)
            post(SEND, mem + i * LEN, LEN, .flags = STRONG | COMP_ORDER);
        complete(4);
        return;
    }
    for (int i = 0; i < 4; i++) {
        urma_cr_t cr = arrival();
        EXPECT(holds(bug ? mem + i * LEN : BUFFER(cr), LEN, A + i));
    }
}

PROGRAM(send_records_expected_in_order, .outorder = bug)
{
    for (int i = 0; rank == 0 && i < 4; i++)
        post(WRITE, mem, LEN, .at = i * LEN, .id = i);
    for (uint64_t i = 0; rank == 0 && i < 4; i++)
        EXPECT(complete(1) == i);
}

/* The flag is the last word of the message itself. */
PROGRAM(last_word_taken_for_the_whole_write)
{
    enum { LONG = 4 * PAGE, START = FLAG - LONG };
    if (rank == 0) {
        fill(mem + START, LONG + 8, A);
        if (bug)
            post(WRITE, mem + START, LONG + 8, .at = START);
        else
            post(WRITE_NOTIFY, mem + START, LONG, .at = START, .value = 1);
        complete(1);
    } else {
        await_word(FLAG);
        EXPECT(holds(mem + START, LONG, A));
    }
}

/* The header, which says that the message is there, comes first in it. */
PROGRAM(first_word_taken_for_the_whole_write)
{
    enum { LONG = 4 * PAGE };
    if (rank == 0) {
        fill(mem, LONG, A);
        if (bug)
            post(WRITE, mem, LONG);
        else
            post_list({WRITE, mem + 8, LONG - 8, .at = 8, .flags = RELAX, .unsignalled = true},
                      {WRITE, mem, 8, .flags = STRONG});
        complete(1);
    } else {
        await_word(0);
        EXPECT(holds(mem + 8, LONG - 8, A));
    }
}

/* Node 0 stores at node 1, and tells node 2 to fetch it. Nothing says that STRONG spans targets (ORD-9). */
PROGRAM(order_expected_across_targets, .nodes = 3)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        WORD(FLAG) = 1;
        post(WRITE, mem, LEN, .flags = RELAX);
        BUG_SWAPS(complete(1), post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = STRONG, .to = &me.peer[2]));
        complete(1);
    } else if (rank == 2) {
        await_word(FLAG);
        post(READ, mem, LEN);
        complete(1);
        EXPECT(holds(mem, LEN, A));
    }
}

/* ---- One queue's requests, in conflict at the target ---- */

PROGRAM(write_over_write)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        fill(mem + LEN, LEN, B);
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(WRITE, mem + LEN, LEN, .flags = bug ? 0 : STRONG);
        complete(2);
    }
    barrier();
    EXPECT(rank == 0 || holds(mem, LEN, B));
}

/* A record is cleared, and then its header is set. Nobody looks at the result. */
PROGRAM(header_written_over_a_cleared_record)
{
    if (rank == 0) {
        fill(mem + LEN, 16, A);
        post_list({WRITE, mem, LEN, .flags = RELAX}, {WRITE, mem + LEN, 16, .flags = bug ? RELAX : STRONG});
        complete(2);
    }
}

PROGRAM(write_read_back)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(READ, mem + LEN, LEN, .flags = bug ? 0 : STRONG);
        complete(2);
        EXPECT(holds(mem + LEN, LEN, A));
    }
}

PROGRAM(old_value_read_and_overwritten)
{
    if (rank == 0) {
        fill(mem, 2 * LEN, A);
        post(READ, mem + LEN, LEN);
        post(WRITE, mem, LEN, .flags = bug ? 0 : FENCE);
        complete(2);
        EXPECT(holds(mem + LEN, LEN, 0));
    }
}

PROGRAM(counter_set_and_raised)
{
    if (rank == 0) {
        WORD(0) = A;
        post(WRITE, mem, 8, .flags = bug ? 0 : RELAX);
        post(FADD, mem + 8, 8, .value = 1, .flags = bug ? 0 : STRONG);
        complete(2);
        EXPECT(WORD(8) == A);
    }
}

PROGRAM(counter_raised_and_read)
{
    if (rank == 0) {
        post(FADD, mem, 8, .value = A);
        post(FADD, mem + 8, 8, .value = A);
        post(READ, mem + 16, 8, .flags = bug ? 0 : FENCE);
        complete(3);
        EXPECT(WORD(16) == 2u * A);
    }
}
