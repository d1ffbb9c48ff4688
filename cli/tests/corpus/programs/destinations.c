/* A destination belongs to the device from its post until its record, for loads and for stores. */
#include "rig.h"

#include <sched.h>

/* Node 1 offers two buffers, which hold A and B. Says whether this is the node that fetches them. */
static bool is_reader(void)
{
    if (rank == 1) {
        fill(mem, LEN, A);
        fill(mem + LEN, LEN, B);
    }
    barrier();
    return rank == 0;
}

/* Node 0 sends a message of A, and then one of B if two are wanted, and has their records. */
static void messages_come(int count)
{
    barrier();
    for (int i = 0; rank == 0 && i < count; i++) {
        fill(mem, LEN, i ? B : A);
        post(SEND_IMM, mem, LEN, .value = i ? B : A);
        complete(1);
    }
    barrier();
}

static void take_message(void)
{
    urma_cr_t cr = arrival();
    EXPECT(holds(BUFFER(cr), LEN, cr.imm_data));
}

PROGRAM(read_loaded)
{
    if (is_reader()) {
        post(READ, mem, LEN);
        BUG_SWAPS(complete(1), EXPECT(holds(mem, LEN, A)));
    }
}

/* "A READ takes microseconds." */
PROGRAM(read_loaded_after_a_sleep)
{
    if (is_reader()) {
        post(READ, mem, LEN);
        usleep(3000);
        BUG_SWAPS(complete(1), EXPECT(holds(mem, LEN, A)));
    }
}

PROGRAM(read_stored)
{
    if (is_reader()) {
        post(READ, mem, LEN);
        BUG_SWAPS(complete(1), mem[0] = C);
        EXPECT(holds(mem + 1, LEN - 1, A));
    }
}

/* The first record says nothing of the second READ. */
PROGRAM(read_list_loaded)
{
    if (is_reader()) {
        post_list({READ, mem, LEN}, {READ, mem + LEN, LEN, .at = LEN});
        complete(1);
        EXPECT(holds(mem, LEN, A));
        BUG_SWAPS(complete(1), EXPECT(holds(mem + LEN, LEN, B)));
    }
}

PROGRAM(read_list_stored)
{
    if (is_reader()) {
        post_list({READ, mem, LEN}, {READ, mem + LEN, LEN, .at = LEN});
        complete(1);
        BUG_SWAPS(complete(1), fill(mem + LEN, LEN, 0));
    }
}

/* URMA has no READ with a notice, so these follow the READ with a message to the peer. */
static void await_notice(void)
{
    if (rank == 1)
        receive(mem + PAGE, LEN);
    barrier();
    if (rank == 1)
        arrival();
}

PROGRAM(read_notify_loaded)
{
    bool reader = is_reader();
    await_notice();
    if (reader) {
        post(READ, mem, LEN, .unsignalled = true);
        post(SEND_IMM, .flags = FENCE);
        BUG_SWAPS(complete(1), EXPECT(holds(mem, LEN, A)));
    }
}

PROGRAM(read_notify_stored)
{
    bool reader = is_reader();
    await_notice();
    if (reader) {
        post(READ, mem, LEN, .unsignalled = true);
        post(SEND_IMM, .flags = FENCE);
        BUG_SWAPS(complete(1), mem[LEN / 2] = C);
    }
}

PROGRAM(read_list_notify_loaded)
{
    bool reader = is_reader();
    await_notice();
    if (reader) {
        post_list({READ, mem, LEN}, {READ, mem + LEN, LEN, .at = LEN}, {SEND_IMM, .flags = FENCE});
        BUG_SWAPS(complete(3), EXPECT(mem[LEN] == B));
    }
}

PROGRAM(read_list_notify_stored)
{
    bool reader = is_reader();
    await_notice();
    if (reader) {
        post_list({READ, mem, LEN}, {READ, mem + LEN, LEN, .at = LEN}, {SEND_IMM, .flags = FENCE});
        BUG_SWAPS(complete(3), WORD(LEN) = 0);
    }
}

PROGRAM(reads_share_a_destination)
{
    if (is_reader()) {
        post(READ, mem, LEN);
        BUG_SWAPS(complete(1), post(READ, mem, LEN, .at = LEN));
        complete(1);
        EXPECT(holds(mem, LEN, B));
    }
}

PROGRAM(reads_overlap_by_a_byte)
{
    if (is_reader()) {
        post(READ, mem, bug ? LEN + 1 : LEN);
        post(READ, mem + LEN, LEN, .at = LEN);
        complete(2);
        EXPECT(holds(mem, LEN, A) && holds(mem + LEN, LEN, B));
    }
}

/* What a READ brings is written on at once. */
PROGRAM(read_forwarded_before_its_record)
{
    if (is_reader()) {
        post(READ, mem, LEN);
        BUG_SWAPS(complete(1), post(WRITE, mem, LEN, .at = PAGE));
        complete(1);
    }
    barrier();
    EXPECT(rank == 0 || holds(mem + PAGE, LEN, A));
}

/* A fence holds the WRITE until the READ is complete (ORD-2). */
PROGRAM(read_forwarded_without_a_fence)
{
    if (is_reader()) {
        post(READ, mem, LEN);
        post(WRITE, mem, LEN, .at = PAGE, .flags = bug ? 0 : FENCE);
        complete(2);
    }
    barrier();
    EXPECT(rank == 0 || holds(mem + PAGE, LEN, A));
}

PROGRAM(read_into_a_source_in_flight)
{
    if (is_reader()) {
        fill(mem, LEN, C);
        post(WRITE, mem, LEN, .at = PAGE);
        BUG_SWAPS(complete(1), post(READ, mem, LEN));
        complete(1);
    }
    barrier();
    EXPECT(rank == 0 || holds(mem + PAGE, LEN, C));
}

/* With outorder_comp, the last request's record says nothing of the others. */
PROGRAM(reads_judged_by_the_last_record, .outorder = true)
{
    if (is_reader()) {
        post(READ, mem, LEN, .id = 1);
        post(READ, mem + LEN, LEN, .at = LEN, .id = 2);
        int left = complete(1) == 2;
        if (!left)
            complete(1);
        BUG_SWAPS(complete(left), EXPECT(holds(mem, LEN, A)));
    }
}

PROGRAM(fetched_value_loaded)
{
    if (rank == 1)
        WORD(0) = A;
    barrier();
    if (rank == 0) {
        post(FADD, mem, 8, .value = 1);
        usleep(1000);
        BUG_SWAPS(complete(1), EXPECT(WORD(0) == A));
    }
}

/* Two tickets are drawn into one word. */
PROGRAM(atomics_share_a_result)
{
    if (rank == 1)
        WORD(8) = A;
    barrier();
    if (rank == 0) {
        size_t second = bug ? 0 : 8;
        post(FADD, mem, 8, .at = 0, .value = 1);
        post(FADD, mem + second, 8, .at = 8, .value = 1);
        complete(2);
        EXPECT(WORD(second) == A);
    }
}

/* The sender says by other means that it has sent. */
PROGRAM(receive_loaded_without_its_record)
{
    if (rank == 1)
        receive(mem, LEN);
    messages_come(1);
    if (rank == 1)
        BUG_SWAPS(arrival(), EXPECT(holds(mem, LEN, A)));
}

PROGRAM(receive_cleared_after_its_post)
{
    if (rank == 1) {
        fill(mem, LEN, C);
        BUG_SWAPS(fill(mem, LEN, 0), receive(mem, LEN));
    }
    messages_come(1);
    if (rank == 1)
        take_message();
}

/* The stride leaves out the header. */
PROGRAM(receives_overlap)
{
    enum { HEADER = 64, ROOM = HEADER + LEN };
    for (int i = 0; rank == 1 && i < 2; i++)
        receive(mem + i * (bug ? LEN : ROOM), ROOM);
    messages_come(2);
    for (int i = 0; rank == 1 && i < 2; i++)
        take_message();
}

/* It works for as long as each message is handled before the next one comes. */
PROGRAM(one_buffer_posted_for_every_receive)
{
    for (int i = 0; rank == 1 && i < 2; i++)
        receive(bug ? mem : mem + i * LEN, LEN);
    for (int i = 0; i < 2; i++) {
        messages_come(1);
        if (rank == 1)
            take_message();
    }
}

PROGRAM(receive_posted_again_before_use)
{
    if (rank == 1)
        receive(mem, LEN);
    messages_come(1);
    if (rank == 1) {
        arrival();
        BUG_SWAPS(EXPECT(holds(mem, LEN, A)), receive(mem, LEN));
    }
    messages_come(1);
    if (rank == 1)
        take_message();
}

/* An echo server posts the buffer again while its reply still leaves from there. */
PROGRAM(reply_sent_from_a_posted_receive)
{
    receive(mem + PAGE, LEN);
    messages_come(1);
    if (rank == 1) {
        arrival();
        post(SEND_IMM, mem + PAGE, LEN, .value = A);
        BUG_SWAPS(complete(1), receive(mem + PAGE, LEN));
    } else {
        take_message();
    }
    messages_come(1);
    if (rank == 1)
        take_message();
}

PROGRAM(read_into_a_posted_receive)
{
    if (rank == 1) {
        receive(mem, LEN);
        post(READ, bug ? mem : mem + LEN, LEN, .at = PAGE);
        complete(1);
    }
    messages_come(1);
    if (rank == 1)
        take_message();
}

/* The last receive is still posted when its buffer is freed. */
PROGRAM(receive_freed)
{
    uint8_t *buf = aligned_alloc(PAGE, PAGE);
    urma_target_seg_t *seg = enrol(buf, PAGE);
    if (rank == 1)
        receive_in(seg, buf, LEN);
    if (bug)
        free(buf);
    messages_come(1);
    if (rank == 1)
        arrival();
    OK(urma_unregister_seg(seg));
    if (!bug)
        free(buf);
}

/* The receiver watches the first byte, to save the time of a poll. */
PROGRAM(receive_watched_in_memory)
{
    if (rank == 1)
        receive(mem, LEN);
    barrier();
    if (rank == 0) {
        fill(mem, LEN, A);
        post(SEND, mem, LEN);
        complete(1);
        return;
    }
    while (bug && !*(volatile uint8_t *)mem)
        sched_yield();
    BUG_SWAPS(arrival(), EXPECT(holds(mem, LEN, A)));
}
