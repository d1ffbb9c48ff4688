/* A request races with the target's own loads and stores, or with another node's request. To hand
 * memory over, the one must wait for its record and then tell the other. */
#include "rig.h"

/* The first node to use the memory does this. The bug tells the others without waiting. */
#define HAND_OVER(records) BUG_SWAPS(complete(records), barrier())

/* Node 1 starts with A in its memory, node 0 with B and node 2 with C. */
static void prepare(void)
{
    fill(mem, 2 * LEN, rank == 1 ? A : rank == 0 ? B : C);
    barrier();
}

static void target_ends_with(uint8_t value)
{
    barrier();
    EXPECT(rank != 1 || holds(mem, LEN, value));
}

/* ---- With the target ---- */

PROGRAM(write_and_targets_load)
{
    prepare();
    if (rank == 0) {
        post(WRITE, mem, LEN);
        HAND_OVER(1);
    } else {
        barrier();
        EXPECT(holds(mem, LEN, B));
    }
}

PROGRAM(write_list_and_targets_load)
{
    prepare();
    if (rank == 0) {
        post_list({WRITE, mem, LEN}, {WRITE, mem + LEN, LEN, .at = LEN});
        complete(1);
        HAND_OVER(1);
    } else {
        barrier();
        EXPECT(holds(mem, 2 * LEN, B));
    }
}

PROGRAM(write_and_targets_store)
{
    prepare();
    if (rank == 0) {
        post(WRITE, mem, LEN);
        HAND_OVER(1);
    } else {
        barrier();
        fill(mem, LEN, C);
    }
    target_ends_with(C);
}

/* The target may load what is being read, but not store to it. */
PROGRAM(read_and_targets_store)
{
    prepare();
    if (rank == 0) {
        post(READ, mem, LEN);
        HAND_OVER(1);
        EXPECT(holds(mem, LEN, A));
    } else {
        EXPECT(holds(mem, LEN, A));
        barrier();
        fill(mem, LEN, C);
    }
}

PROGRAM(read_list_and_targets_store)
{
    prepare();
    if (rank == 0) {
        post_list({READ, mem, LEN}, {READ, mem + LEN, LEN, .at = LEN});
        complete(1);
        HAND_OVER(1);
        EXPECT(holds(mem, 2 * LEN, A));
    } else {
        EXPECT(holds(mem, 2 * LEN, A));
        barrier();
        fill(mem, 2 * LEN, C);
    }
}

PROGRAM(fadd_and_targets_load)
{
    if (rank == 0) {
        post(FADD, mem, 8, .value = A);
        HAND_OVER(1);
    } else {
        barrier();
        EXPECT(WORD(0) == A);
    }
}

PROGRAM(fadd_and_targets_store)
{
    if (rank == 0) {
        post(FADD, mem, 8, .value = A);
        HAND_OVER(1);
    } else {
        barrier();
        WORD(0) = B;
    }
    barrier();
    EXPECT(WORD(0) == (rank == 1 ? B : 0));
}

/* The target meets the writer at a barrier, and looks for the notice too late. */
PROGRAM(write_notify_and_targets_load)
{
    prepare();
    if (rank == 0)
        post(WRITE_NOTIFY, mem, LEN, .value = 1);
    barrier();
    if (rank == 0)
        complete(1);
    else
        BUG_SWAPS(await_word(FLAG), EXPECT(holds(mem, LEN, B)));
}

PROGRAM(write_list_notify_and_targets_load)
{
    if (rank == 1)
        receive(mem + PAGE, LEN);
    prepare();
    if (rank == 0)
        post_list({WRITE, mem, LEN, .flags = RELAX}, {WRITE_IMM, mem + LEN, LEN, .at = LEN, .flags = STRONG});
    barrier();
    if (rank == 0)
        complete(2);
    else
        BUG_SWAPS(arrival(), EXPECT(holds(mem, 2 * LEN, B)));
}

/* The writer waits for its record. The target only sleeps, for far longer than a WRITE takes. */
PROGRAM(target_sleeps_in_place_of_a_barrier)
{
    prepare();
    if (rank == 0) {
        post(WRITE, mem, LEN);
        complete(1);
        barrier();
    } else {
        usleep(1000);
        BUG_SWAPS(barrier(), EXPECT(holds(mem, LEN, B)));
    }
}

/* The reader waits for its record, and the target stores before it has heard so. */
PROGRAM(target_stores_before_the_barrier)
{
    prepare();
    if (rank == 0) {
        post(READ, mem, LEN);
        complete(1);
        barrier();
        EXPECT(holds(mem, LEN, A));
    } else {
        usleep(500);
        BUG_SWAPS(barrier(), fill(mem, LEN, C));
    }
}

/* A reduction orders the nodes as a barrier does, but not the READ that is still in flight. */
PROGRAM(read_outlives_a_reduction)
{
    prepare();
    if (rank == 0) {
        post(READ, mem, LEN);
        BUG_SWAPS(complete(1), EXPECT(sum_over_nodes(1) == 2));
        EXPECT(holds(mem, LEN, A));
    } else {
        EXPECT(sum_over_nodes(1) == 2);
        fill(mem, LEN, C);
    }
}

/* The writer is right. The target takes its message only after the store that had to follow it. */
PROGRAM(target_stores_before_the_message)
{
    if (rank == 1)
        receive(mem + PAGE, LEN);
    prepare();
    if (rank == 0) {
        post(WRITE, mem, LEN);
        complete(1);
        post(SEND_IMM);
        complete(1);
    } else {
        usleep(500);
        BUG_SWAPS(arrival(), fill(mem, LEN, C));
    }
    target_ends_with(C);
}

/* ---- With another node's request: node 0 goes first, and node 2 second ---- */

/* Node 2 waits for its turn, and makes this request. */
#define THEN(...) do { barrier(); if (rank == 2) { post(__VA_ARGS__); complete(1); } } while (0)

PROGRAM(write_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post(WRITE, mem, LEN);
        HAND_OVER(1);
    } else {
        THEN(WRITE, mem, LEN);
    }
    target_ends_with(C);
}

PROGRAM(write_list_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post_list({WRITE, mem + LEN, LEN, .at = LEN}, {WRITE, mem, LEN});
        HAND_OVER(2);
    } else {
        THEN(WRITE, mem, LEN);
    }
    target_ends_with(C);
}

PROGRAM(write_notify_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post(WRITE_NOTIFY, mem, LEN, .value = 1);
        HAND_OVER(1);
    } else {
        THEN(WRITE, mem, LEN);
    }
    target_ends_with(C);
}

PROGRAM(write_list_notify_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post_list({WRITE, mem, LEN, .flags = RELAX},
                  {WRITE_NOTIFY, mem + LEN, LEN, .at = LEN, .value = 1, .flags = STRONG});
        HAND_OVER(2);
    } else {
        THEN(WRITE, mem, LEN);
    }
    target_ends_with(C);
}

PROGRAM(write_and_anothers_read, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post(WRITE, mem, LEN);
        HAND_OVER(1);
    } else {
        THEN(READ, mem, LEN);
        EXPECT(rank == 1 || holds(mem, LEN, B));
    }
}

PROGRAM(write_and_anothers_fadd, .nodes = 3)
{
    if (rank == 0) {
        WORD(0) = A;
        post(WRITE, mem, 8);
        HAND_OVER(1);
    } else {
        THEN(FADD, mem, 8, .value = 1);
    }
    barrier();
    EXPECT(rank != 1 || WORD(0) == A + 1u);
}

/* Two nodes may read the same memory at once. */
PROGRAM(read_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post(READ, mem, LEN);
        HAND_OVER(1);
        EXPECT(holds(mem, LEN, A));
        return;
    }
    if (rank == 2) {
        post(READ, mem + PAGE, LEN);
        complete(1);
    }
    THEN(WRITE, mem, LEN);
}

PROGRAM(read_list_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post_list({READ, mem, LEN}, {READ, mem + LEN, LEN, .at = LEN});
        HAND_OVER(2);
        EXPECT(holds(mem, 2 * LEN, A));
    } else {
        THEN(WRITE, mem, LEN, .at = LEN);
    }
}

/* The reader's notice to the target is in order, but the writer does not wait for it. */
PROGRAM(read_notify_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        post(READ, mem, LEN);
        post(WRITE, mem + LEN, 8, .at = FLAG, .flags = FENCE);
        HAND_OVER(2);
        EXPECT(holds(mem, LEN, A));
    } else {
        EXPECT(rank == 2 || holds(mem, LEN, A));
        THEN(WRITE, mem, LEN);
    }
}

PROGRAM(read_list_notify_and_anothers_write, .nodes = 3)
{
    prepare();
    if (rank == 0) {
        WORD(FLAG) = 1;
        post_list({READ, mem, LEN}, {READ, mem + LEN, LEN, .at = LEN},
                  {WRITE, mem + FLAG, 8, .at = FLAG, .flags = FENCE});
        HAND_OVER(3);
        EXPECT(holds(mem, 2 * LEN, A));
    } else {
        EXPECT(rank == 2 || holds(mem, 2 * LEN, A));
        THEN(WRITE, mem, LEN);
    }
}

PROGRAM(read_and_anothers_fadd, .nodes = 3)
{
    if (rank == 0) {
        post(READ, mem, 8);
        HAND_OVER(1);
        EXPECT(WORD(0) == 0);
    } else {
        THEN(FADD, mem, 8, .value = A);
    }
}

/* Two nodes count with a READ and a WRITE. Two FADDs would not race. */
PROGRAM(counter_raised_without_an_atomic, .nodes = 3)
{
    if (rank != 1) {
        usleep(rank * 250);
        if (bug) {
            post(READ, mem, 8);
            complete(1);
            WORD(0)++;
            post(WRITE, mem, 8);
        } else {
            post(FADD, mem, 8, .value = 1);
        }
        complete(1);
    }
    barrier();
    EXPECT(rank != 1 || WORD(0) == 2);
}
