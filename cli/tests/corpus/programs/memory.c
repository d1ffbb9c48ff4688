/* A device keeps the pages that were registered, whatever the program maps there later. */
#include "rig.h"

enum { SIZE = 64 * PAGE };

static void remap(void *start)
{
    MUST(mmap(start, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);
}

/* Node 0 makes this request to a segment of node 1's, and lets go of it. */
static void visit(urma_target_seg_t *seg, urma_opcode_t op)
{
    urma_target_seg_t *remote = share(seg);
    if (rank == 0) {
        fill(mem, LEN, A);
        post(op, mem, op == FADD ? 8 : LEN, .remote = remote, .value = op == FADD);
        complete(1);
        OK(urma_unimport_seg(remote));
    }
    barrier();
}

/* Node 0 makes this request with a buffer in a segment of its own. */
static void use(urma_target_seg_t *seg, void *buf, urma_opcode_t op)
{
    if (rank == 0) {
        post(op, buf, LEN, .seg = seg);
        complete(1);
    }
}

PROGRAM(target_unmapped_before_a_write, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (bug && rank == 1)
        munmap(buf, SIZE);
    visit(seg, WRITE);
    OK(urma_unregister_seg(seg));
}

PROGRAM(target_unmapped_before_a_read, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (bug && rank == 1)
        munmap(buf, PAGE);
    visit(seg, READ);
    OK(urma_unregister_seg(seg));
}

PROGRAM(source_unmapped, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (bug && rank == 0)
        munmap(buf, SIZE);
    use(seg, buf, WRITE);
    OK(urma_unregister_seg(seg));
}

PROGRAM(source_unmapped_in_flight)
{
    if (rank == 0) {
        uint8_t *buf = map(SIZE);
        urma_target_seg_t *seg = enrol(buf, SIZE);
        post(WRITE, buf, SIZE, .seg = seg);
        if (bug)
            munmap(buf, SIZE);
        complete(1);
        OK(urma_unregister_seg(seg));
        if (!bug)
            munmap(buf, SIZE);
    }
}

PROGRAM(posted_receive_unmapped, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (rank == 1) {
        receive_in(seg, buf, LEN);
        if (bug)
            munmap(buf, SIZE);
    }
    barrier();
    if (rank == 0)
        use(seg, buf, SEND);
    else
        arrival();
    OK(urma_unregister_seg(seg));
}

/* A cache of registrations finds the old address, and hands out the old segment. */
PROGRAM(source_remapped_under_a_cached_segment, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    fill(buf, LEN, A);
    use(seg, buf, WRITE);
    if (!bug)
        OK(urma_unregister_seg(seg));
    remap(buf);
    if (!bug)
        seg = enrol(buf, SIZE);
    fill(buf, LEN, B);
    use(seg, buf, WRITE);
    OK(urma_unregister_seg(seg));
    barrier();
    EXPECT(rank == 0 || holds(mem, LEN, B));
}

PROGRAM(target_remapped, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg;
    BUG_SWAPS(remap(buf), seg = enrol(buf, SIZE));
    visit(seg, WRITE);
    EXPECT(rank == 0 || holds(buf, LEN, A));
    OK(urma_unregister_seg(seg));
}

/* An allocator gives idle pages back to the kernel. The next store gets new ones. */
PROGRAM(pages_given_back, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg;
    fill(buf, SIZE, C);
    BUG_SWAPS(madvise(buf, SIZE, MADV_DONTNEED), seg = enrol(buf, SIZE));
    visit(seg, WRITE);
    EXPECT(rank == 0 || holds(buf, LEN, A));
    OK(urma_unregister_seg(seg));
}

/* A buffer grows, and moves, as with realloc. */
PROGRAM(target_moved, .once = true)
{
    uint8_t *buf = map(SIZE), *room = map(2 * SIZE);
    urma_target_seg_t *seg;
    BUG_SWAPS(buf = mremap(buf, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, room), seg = enrol(buf, SIZE));
    visit(seg, WRITE);
    EXPECT(rank == 0 || holds(buf, LEN, A));
    OK(urma_unregister_seg(seg));
}

/* A block this large is a mapping of its own. */
PROGRAM(target_freed, .once = true)
{
    enum { HUGE = 64 << 20 };
    uint8_t *buf = aligned_alloc(PAGE, HUGE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (bug && rank == 1)
        free(buf);
    visit(seg, WRITE);
    OK(urma_unregister_seg(seg));
    if (!bug || rank == 0)
        free(buf);
}

PROGRAM(target_made_read_only, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (bug)
        mprotect(buf, SIZE, PROT_READ);
    visit(seg, WRITE);
    OK(urma_unregister_seg(seg));
    mprotect(buf, SIZE, PROT_READ);
}

PROGRAM(counter_made_read_only, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (bug)
        mprotect(buf, PAGE, PROT_READ);
    visit(seg, FADD);
    OK(urma_unregister_seg(seg));
}

/* A guard page is set inside the registered pool, and a READ runs into it. */
PROGRAM(destination_reaches_a_guard_page, .once = true)
{
    uint8_t *buf = map(SIZE);
    urma_target_seg_t *seg = enrol(buf, bug ? SIZE : PAGE);
    mprotect(buf + PAGE, PAGE, PROT_NONE);
    use(seg, buf + PAGE - (bug ? LEN / 2 : LEN), READ);
    OK(urma_unregister_seg(seg));
}

PROGRAM(mapped_file_truncated, .once = true)
{
    int file = memfd_create("segment", 0);
    MUST(file >= 0 && !ftruncate(file, SIZE));
    uint8_t *buf = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    urma_target_seg_t *seg = enrol(buf, SIZE);
    if (bug)
        MUST(!ftruncate(file, 0));
    visit(seg, WRITE);
    OK(urma_unregister_seg(seg));
    MUST(!ftruncate(file, 0));
}

/* ---- What registration itself refuses (SEG-14, SEG-15) ---- */

PROGRAM(read_only_pages_registered_for_writes, .nodes = 1, .once = true)
{
    uint8_t *table = map(SIZE);
    mprotect(table, SIZE, PROT_READ);
    urma_seg_cfg_t cfg = seg_cfg(table, SIZE);
    if (!bug)
        cfg.flag.bs.access = URMA_ACCESS_READ;
    urma_target_seg_t *seg = urma_register_seg(me.ctx, &cfg);
    MUST(seg);
    OK(urma_unregister_seg(seg));
}

PROGRAM(registration_longer_than_its_mapping, .nodes = 1, .once = true)
{
    uint8_t *buf = map(SIZE + PAGE);
    munmap(buf + SIZE, PAGE);
    OK(urma_unregister_seg(enrol(buf, bug ? SIZE + PAGE : SIZE)));
}

PROGRAM(registration_off_a_page_boundary, .nodes = 1, .once = true)
{
    enum { HEADER = 64 };
    uint8_t *buf = map(SIZE);
    OK(urma_unregister_seg(bug ? enrol(buf + HEADER, SIZE - HEADER) : enrol(buf, SIZE)));
}
