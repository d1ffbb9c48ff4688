/* Bugs in the shapes of longer programs: behind a stream of traffic, in a pool or on the stack,
 * between threads, on datagrams, and through the short calls of a JFS and a JFR. */
#include "rig.h"

#include <poll.h>
#include <pthread.h>

/* ---- Code that runs once, at the end ---- */

static void stream(void)
{
    enum { REQUESTS = 600, WINDOW = 16 };
    for (int i = 0; i < REQUESTS + WINDOW; i++) {
        if (i >= WINDOW)
            complete(1);
        if (i < REQUESTS)
            post(WRITE, mem + 8 * PAGE, PAGE, .at = 8 * PAGE);
    }
}

PROGRAM(result_and_flag_behind_a_stream, .once = true)
{
    if (rank == 0) {
        stream();
        fill(mem, LEN, A);
        WORD(FLAG) = 1;
        post(WRITE, mem, LEN, .flags = bug ? 0 : RELAX);
        post(WRITE, mem + FLAG, 8, .at = FLAG, .flags = bug ? 0 : STRONG);
        complete(2);
    } else {
        await_word(FLAG);
        EXPECT(holds(mem, LEN, A));
    }
}

PROGRAM(end_announced_behind_a_stream, .once = true)
{
    if (rank == 0) {
        stream();
        fill(mem, LEN, A);
        post(WRITE, mem, LEN);
        BUG_SWAPS(complete(1), barrier());
    } else {
        barrier();
        EXPECT(holds(mem, LEN, A));
    }
}

/* No record is ever polled for it, and the peer does not look at what it gets. */
PROGRAM(farewell_cleared_unsignalled, .once = true)
{
    if (rank == 1)
        receive(mem, LEN);
    barrier();
    if (rank == 0) {
        fill(mem, 32, A);
        post(SEND, mem, 32, .unsignalled = true, .flags = bug ? 0 : INLINE);
        fill(mem, 32, 0);
    } else {
        arrival();
    }
    barrier();
}

/* ---- Buffers that are part of something else ---- */

/* The allocator's own links lie at the start of the block, far from the buffer. */
static void use_a_pool(urma_opcode_t op, size_t size)
{
    uint8_t *pool;
    MUST(!posix_memalign((void **)&pool, PAGE, size));
    fill(pool, size, A);
    urma_target_seg_t *seg = enrol(pool, size);
    post(op, pool + size / 2, size / 8, .seg = seg);
    if (bug)
        free(pool);
    complete(1);
    OK(urma_unregister_seg(seg));
    if (!bug)
        free(pool);
}

PROGRAM(small_pool_freed_under_a_write, .once = true)
{
    if (rank == 0)
        use_a_pool(WRITE, 256);
}

PROGRAM(pool_freed_under_a_write, .once = true)
{
    if (rank == 0)
        use_a_pool(WRITE, 8 * PAGE);
}

PROGRAM(pool_freed_under_a_read, .once = true)
{
    if (rank == 0)
        use_a_pool(READ, 8 * PAGE);
}

static void write_from_the_stack(urma_target_seg_t *stack, uint8_t value, size_t at)
{
    uint8_t header[48];
    fill(header, sizeof header, value);
    post(WRITE, header, sizeof header, .at = at, .seg = stack, .flags = bug ? 0 : INLINE);
}

PROGRAM(source_in_a_frame_that_returned, .once = true)
{
    if (rank == 0) {
        uintptr_t page = (uintptr_t)__builtin_frame_address(0) / PAGE * PAGE;
        urma_target_seg_t *stack = enrol((void *)(page - PAGE), 2 * PAGE);
        write_from_the_stack(stack, A, 0);
        write_from_the_stack(stack, B, LEN);
        complete(2);
        OK(urma_unregister_seg(stack));
    }
}

/* It fetches the next block while it uses this one, and has the two halves mixed up. */
PROGRAM(wrong_half_of_a_double_buffer)
{
    enum { BLOCKS = 4 };
    for (int block = 0; rank == 1 && block <= BLOCKS; block++)
        fill(mem + block * LEN, LEN, A);
    barrier();
    if (rank == 1)
        return;
    post(READ, mem, LEN);
    for (int block = 0; block < BLOCKS; block++) {
        complete(1);
        post(READ, mem + (block + 1) % 2 * LEN, LEN, .at = (block + 1) * LEN);
        EXPECT(holds(mem + (block + bug) % 2 * LEN, LEN, A));
    }
    complete(1);
}

/* ---- A JFC with several users ---- */

static void offer_two_blocks(void)
{
    if (rank == 1)
        fill(mem, 2 * LEN, A);
    barrier();
}

/* Records keep their order within a queue, and not within a JFC. */
PROGRAM(record_of_another_jetty)
{
    offer_two_blocks();
    if (rank == 0) {
        urma_jetty_t *other = new_jetty(send_cfg(me.send_jfc));
        post(READ, mem, LEN, .id = 0);
        post(READ, mem + LEN, LEN, .at = LEN, .id = 1, .jetty = other);
        uint64_t first = complete(1);
        EXPECT(holds(mem + (bug ? 0 : first) * LEN, LEN, A));
        complete(1);
        OK(urma_delete_jetty(other));
    }
}

typedef struct {
    node_t node;
    uint8_t *buf, expected;
    pthread_mutex_t *turn;
} worker_t;

static void *fetch_and_use(void *argument)
{
    worker_t *worker = argument;
    me = worker->node;
    if (!bug)
        pthread_mutex_lock(worker->turn);
    post(READ, worker->buf, LEN);
    complete(1);
    if (!bug)
        pthread_mutex_unlock(worker->turn);
    EXPECT(holds(worker->buf, LEN, worker->expected));
    return NULL;
}

PROGRAM(record_of_another_thread)
{
    offer_two_blocks();
    if (rank == 0) {
        pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
        worker_t workers[2] = {{me, mem, A, &turn}, {me, mem + LEN, A, &turn}};
        pthread_t thread;
        MUST(!pthread_create(&thread, NULL, fetch_and_use, &workers[1]));
        fetch_and_use(&workers[0]);
        MUST(!pthread_join(thread, NULL));
    }
}

/* RC runs requests in order, but outorder_comp lets their records go. */
PROGRAM(send_records_expected_in_order_on_rc, .rc = true, .outorder = bug)
{
    for (int i = 0; rank == 0 && i < 4; i++)
        post(WRITE, mem, LEN, .at = i * LEN, .id = i);
    for (uint64_t i = 0; rank == 0 && i < 4; i++)
        EXPECT(complete(1) == i);
}

/* ---- Other ways to post and to wait ---- */

PROGRAM(datagrams_expected_in_order, .um = true)
{
    for (int i = 0; rank == 1 && i < 4; i++)
        receive(mem + i * LEN, LEN);
    barrier();
    if (rank == 0) {
        for (int i = 0; i < 4; i++)
            post(SEND_IMM, mem, 64, .value = i);
        complete(4);
        return;
    }
    unsigned seen = 0;
    for (uint64_t i = 0; i < 4; i++) {
        uint64_t number = arrival().imm_data;
        EXPECT(!bug || number == i);
        seen |= 1u << number;
    }
    EXPECT(seen == 15);
}

PROGRAM(datagram_buffer_reused, .um = true)
{
    if (rank == 1)
        receive(mem, LEN);
    barrier();
    if (rank == 0) {
        fill(mem, 64, A);
        post(SEND, mem, 64);
        BUG_SWAPS(complete(1), fill(mem, 64, B));
    } else {
        arrival();
    }
}

/* It reads back what it has just written, by the calls that take no request struct. */
PROGRAM(short_calls_on_a_jfs)
{
    if (rank == 1)
        return;
    urma_jfs_cfg_t cfg = send_cfg(me.send_jfc);
    urma_jfs_t *jfs = urma_create_jfs(me.ctx, &cfg);
    const peer_t *to = &me.peer[1];
    uint64_t there = to->seg->seg.ubva.va, here = (uintptr_t)mem;
    urma_jfs_wr_flag_t flag = {.bs.complete_enable = 1};
    fill(mem, LEN, A);
    OK(urma_write(jfs, to->jetty, to->seg, me.seg, there, here, LEN, flag, 0));
    BUG_SWAPS(complete(1), OK(urma_read(jfs, to->jetty, me.seg, to->seg, here + LEN, there, LEN, flag, 1)));
    complete(1);
    OK(urma_delete_jfs(jfs));
}

/* An event loop sleeps on the descriptor, with a record that came before the rearm. */
PROGRAM(descriptor_watched_after_a_late_rearm, .once = true)
{
    if (rank == 1)
        receive(mem, LEN);
    barrier();
    if (rank == 0) {
        post(SEND, mem, LEN);
        complete(1);
    }
    barrier();
    if (rank == 0)
        return;
    urma_cr_t cr;
    OK(urma_rearm_jfc(me.recv_jfc, false));
    if (!bug && urma_poll_jfc(me.recv_jfc, 1, &cr) == 1)
        return;
    urma_jfc_t *jfc;
    EXPECT(poll(&(struct pollfd){.fd = me.jfce->fd, .events = POLLIN}, 1, bug ? 100 : 30000) == 1);
    MUST(urma_wait_jfc(me.jfce, 1, 0, &jfc) == 1);
    urma_ack_jfc(&jfc, &(uint32_t){1}, 1);
    arrival();
}
