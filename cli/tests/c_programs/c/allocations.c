/* Posting and polling allocate nothing once warm. This program's allocator counts. */
#include "rig.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static _Thread_local long allocations;

void *malloc(size_t size)
{
    return allocations++, __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return allocations++, __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return allocations++, __libc_realloc(old, size);
}

static long exchange(const rig_t *r, int rounds)
{
    long before = allocations;
    for (int i = 0; i < rounds; i++) {
        urma_sge_t src = word(0, r->local), dst = word(1, r->remote), into = word(2, r->local);
        urma_jfr_wr_t recv = {.src = {&into, 1}}, *bad_recv;
        urma_jfs_wr_t wr = write_wr(r, &dst, &src), *bad;
        wr.opcode = URMA_OPC_WRITE_IMM;
        OK(urma_post_jetty_recv_wr(r->jetty, &recv, &bad_recv));
        OK(urma_post_jetty_send_wr(r->jetty, &wr, &bad));
        urma_cr_t crs[2];
        complete(r, 2, crs);
    }
    return allocations - before;
}

int main(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    CHECK(allocations > 0);
    /* A stall can grow a buffer at any time, but only a path that allocates does so in every batch. */
    int batches = 0;
    while (exchange(&r, 500) > 0)
        CHECK(++batches < 20);
    rig_close(r);
}
