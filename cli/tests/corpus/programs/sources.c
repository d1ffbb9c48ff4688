/* A source belongs to the device from its post until its record (POST-9). Loading it is harmless. */
#include "rig.h"

#include <pthread.h>

/* Once all have come here, node 1 must hold this. */
static void delivered(size_t at, size_t len, uint8_t value)
{
    barrier();
    if (rank == 1)
        EXPECT(holds(mem + at, len, value));
}

PROGRAM(write_source_stored)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE, mem, LEN);
        EXPECT(holds(mem, LEN, A));
        BUG_SWAPS(complete(1), fill(mem, LEN, B));
    }
    delivered(0, LEN, A);
}

PROGRAM(write_list_source_stored)
{
    if (rank == 0) {
        fill(mem, 2 * LEN, A);
        post_list({WRITE, mem, LEN}, {WRITE, mem + LEN, LEN, .at = LEN});
        EXPECT(holds(mem, 2 * LEN, A));
        BUG_SWAPS(complete(2), mem[LEN] = B);
    }
    delivered(0, 2 * LEN, A);
}

PROGRAM(write_notify_source_stored)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE_NOTIFY, mem, LEN, .value = 1);
        EXPECT(holds(mem, LEN, A));
        BUG_SWAPS(complete(1), mem[0] = B);
    }
    delivered(0, LEN, A);
}

PROGRAM(write_list_notify_source_stored)
{
    if (rank == 0) {
        fill(mem, 2 * LEN, A);
        post_list({WRITE, mem, LEN, .flags = RELAX},
                  {WRITE_NOTIFY, mem + LEN, LEN, .at = LEN, .value = 1, .flags = STRONG});
        EXPECT(holds(mem, 2 * LEN, A));
        BUG_SWAPS(complete(2), mem[LEN - 1] = B);
    }
    delivered(0, 2 * LEN, A);
}

/* As with a socket, the buffer is filled again as soon as the call returns. */
PROGRAM(send_source_reused)
{
    if (rank == 1) {
        receive(mem, LEN);
        receive(mem + LEN, LEN);
    }
    barrier();
    if (rank == 0) {
        fill(mem, LEN, A);
        post(SEND_IMM, mem, LEN, .value = A);
        BUG_SWAPS(complete(1), fill(mem, LEN, B));
        post(SEND_IMM, mem, LEN, .value = B);
        complete(1);
        return;
    }
    for (int i = 0; i < 2; i++) {
        urma_cr_t cr = arrival();
        EXPECT(holds(BUFFER(cr), LEN, cr.imm_data));
    }
}

/* Each payload has its own buffer, but all share one header. */
PROGRAM(gathered_header_restamped)
{
    if (rank == 0) {
        fill(mem + PAGE, 2 * LEN, C);
        for (int i = 0; i < 2; i++) {
            uint8_t *header = bug ? mem : mem + 16 * i;
            fill(header, 16, A + i);
            post(WRITE, header, 16, .tail = mem + PAGE + i * LEN, .tail_len = LEN, .at = i * PAGE);
        }
        complete(2);
    }
    delivered(0, 16, A);
}

/* The second of two gathered buffers is the one that changes. */
PROGRAM(gathered_payload_stored)
{
    if (rank == 0) {
        fill(mem, 2 * PAGE, A);
        post(WRITE, mem, 16, .tail = mem + PAGE, .tail_len = LEN);
        BUG_SWAPS(complete(1), mem[PAGE + 100]++);
    }
    delivered(0, 16 + LEN, A);
}

PROGRAM(one_byte_of_a_large_source_stored)
{
    enum { LARGE = 64 * PAGE };
    if (rank == 0) {
        fill(mem, LARGE, A);
        post(WRITE, mem, LARGE);
        BUG_SWAPS(complete(1), mem[LARGE / 3] = B);
    }
    delivered(0, LARGE, A);
}

/* To print the text, it is cut short in place and then mended. */
static void peek_at_first_word(uint8_t *text)
{
    uint8_t kept = text[8];
    text[8] = 0;
    EXPECT(strlen((char *)text) == 8);
    text[8] = kept;
}

PROGRAM(source_changed_and_restored)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE, mem, LEN);
        BUG_SWAPS(complete(1), peek_at_first_word(mem));
    }
    delivered(0, LEN, A);
}

/* An unsignalled request lends its buffer too, until a later request's record. */
PROGRAM(unsignalled_source_reused)
{
    if (rank == 0) {
        fill(mem, 2 * LEN, A);
        post(WRITE, mem, LEN, .unsignalled = true);
        post(WRITE, mem + LEN, LEN, .at = LEN);
        BUG_SWAPS(complete(1), fill(mem, LEN, B));
    }
    delivered(0, 2 * LEN, A);
}

/* A small message is copied at its post only if it is flagged (OP-19). */
PROGRAM(inline_flag_forgotten)
{
    if (rank == 0) {
        fill(mem, 32, A);
        post(WRITE, mem, 32, .flags = bug ? 0 : INLINE);
        fill(mem, 32, B);
        complete(1);
    }
    delivered(0, 32, A);
}

PROGRAM(source_freed)
{
    if (rank == 0) {
        uint8_t *buf = aligned_alloc(PAGE, PAGE);
        urma_target_seg_t *seg = enrol(buf, PAGE);
        fill(buf, LEN, A);
        post(WRITE, buf, LEN, .seg = seg);
        if (bug)
            free(buf);
        complete(1);
        OK(urma_unregister_seg(seg));
        if (!bug)
            free(buf);
    }
    delivered(0, LEN, A);
}

/* A pool keeps the link of its free list in the free buffer. */
PROGRAM(source_returned_to_its_pool)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE, mem, LEN);
        BUG_SWAPS(complete(1), *(void **)mem = mem + LEN);
    }
    delivered(0, LEN, A);
}

/* A ring of four buffers, of which five are let into flight. */
PROGRAM(source_ring_overrun)
{
    if (rank == 0) {
        int window = bug ? 5 : 4, flying = 0;
        for (int i = 0; i < 8; i++, flying++) {
            if (flying == window) {
                complete(1);
                flying--;
            }
            fill(mem + i % 4 * LEN, LEN, A + i);
            post(WRITE, mem + i % 4 * LEN, LEN, .at = i * LEN);
        }
        complete(flying);
    }
    delivered(0, LEN, A);
}

/* Two WRITEs may share a source, but the first record frees it for neither. */
PROGRAM(shared_source_reused_after_one_record, .nodes = 3)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE, mem, LEN, .to = &me.peer[2]);
        post(WRITE, mem, LEN, .to = &me.peer[1]);
        complete(1);
        BUG_SWAPS(complete(1), fill(mem, LEN, B));
    }
    delivered(0, LEN, A);
}

/* A message from the peer is taken for a sign that one's own WRITE is done. */
PROGRAM(source_reused_on_the_peers_word)
{
    if (rank == 0)
        receive(mem + PAGE, LEN);
    barrier();
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE, mem, LEN);
        arrival();
        BUG_SWAPS(complete(1), fill(mem, LEN, B));
    } else {
        post(SEND_IMM, .value = 1);
        complete(1);
    }
    delivered(0, LEN, A);
}

static void *produce(void *buf)
{
    fill(buf, LEN, 0xff);
    return NULL;
}

static void run_producer(void)
{
    pthread_t producer;
    MUST(!pthread_create(&producer, NULL, produce, mem));
    pthread_join(producer, NULL);
}

PROGRAM(source_stored_by_another_thread)
{
    if (rank == 0) {
        fill(mem, LEN, A);
        post(WRITE, mem, LEN);
        BUG_SWAPS(complete(1), run_producer());
    }
    delivered(0, LEN, A);
}

/* With outorder_comp, the first record need not be the first request's (ORD-5). */
PROGRAM(oldest_source_reused_out_of_order, .outorder = true)
{
    if (rank == 0) {
        fill(mem, 4 * LEN, A);
        for (int i = 0; i < 4; i++)
            post(WRITE, mem + i * LEN, LEN, .at = i * LEN, .id = i);
        for (uint64_t i = 0; i < 4; i++) {
            uint64_t done = complete(1);
            fill(mem + (bug ? i : done) * LEN, LEN, B);
        }
    }
    delivered(0, 4 * LEN, A);
}
