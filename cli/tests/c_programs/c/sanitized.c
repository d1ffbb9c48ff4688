/* Programs for a sanitizer. `correct` must be clean, and each of the others has one bad access. */
#include "rig.h"

#include <pthread.h>
#include <unistd.h>

static rig_t r;
static volatile uint64_t sink;
/* The compiler checks no access that it can prove to be in bounds. */
static uint64_t *volatile unproven = &words[64];

static void post(urma_opcode_t opcode, int from, int to)
{
    int reads = opcode == URMA_OPC_READ;
    urma_sge_t src = word(from, reads ? r.remote : r.local), dst = word(to, reads ? r.local : r.remote);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    wr.opcode = opcode;
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
}

static void finish(int count)
{
    urma_cr_t crs[2];
    complete(&r, count, crs);
}

static void *take_and_use(void *unused)
{
    finish(1);
    sink = words[64];
    return unused;
}

/* The library's thread does the work, and another of the program's takes the record. */
static void correct(void)
{
    r = rig_open(URMA_TM_RM);
    /* Programs send these to their peers, padding and all. */
    int peer[2];
    CHECK(!pipe(peer) && write(peer[1], &r.local->seg, sizeof r.local->seg) > 0);
    CHECK(write(peer[1], &r.remote->seg, sizeof r.remote->seg) > 0);
    CHECK(write(peer[1], &r.jetty->jetty_id, sizeof r.jetty->jetty_id) > 0);
    for (int round = 0; round < 5; round++) {
        words[0] = round;
        post(URMA_OPC_WRITE, 0, 32);
        sink = words[0];
        usleep(10000);
        finish(1);

        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, take_and_use, NULL));
        sink = 0;
        post(URMA_OPC_READ, 32, 64);
        CHECK(!pthread_join(thread, NULL) && sink == (uint64_t)round);
    }
    rig_close(r);
}

static void exits_with_everything_open(void)
{
    r = rig_open(URMA_TM_RM);
    post(URMA_OPC_WRITE, 0, 32);
    finish(1);
}

static void loads_a_destination(void)
{
    r = rig_open(URMA_TM_RM);
    post(URMA_OPC_READ, 32, 64);
    usleep(50000); /* The data arrives, but the buffer is the device's until the record is polled. */
    sink = *unproven; /* bad */
    finish(1);
    rig_close(r);
}

static void stores_to_a_source(void)
{
    r = rig_open(URMA_TM_RM);
    post(URMA_OPC_WRITE, 0, 32);
    words[0] = 0; /* bad */
    finish(1);
    rig_close(r);
}

static void *store_and_call(void *delay)
{
    urma_cr_t cr;
    usleep((uintptr_t)delay);
    CHECK(urma_poll_jfc(r.jfc, 1, &cr) == 0);
    sink = 1; /* bad */
    OK(urma_rearm_jfc(r.jfc, false));
    return NULL;
}

/* Calls into the library between the two stores must not seem to order them. */
static void races_with_itself(void)
{
    r = rig_open(URMA_TM_RM);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, store_and_call, (void *)200000));
    store_and_call(0);
    CHECK(!pthread_join(thread, NULL));
    rig_close(r);
}

MAIN(CASE(correct), CASE(exits_with_everything_open), CASE(loads_a_destination), CASE(stores_to_a_source),
     CASE(races_with_itself))
