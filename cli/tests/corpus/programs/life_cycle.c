/* An object must outlive the requests that name it, and is gone once it is released. */
#include "rig.h"

#include <sys/wait.h>

/* Poll all records that use a target before unimporting it (IMP-9). */
PROGRAM(target_unimported_under_a_write)
{
    if (rank == 0) {
        urma_target_jetty_t *target = import_jetty(rjetty_of(1));
        post(WRITE, mem, LEN, .target = target);
        BUG_SWAPS(complete(1), OK(urma_unimport_jetty(target)));
    }
}

/* The record of the first request is taken for that of both. */
PROGRAM(target_unimported_under_an_unsignalled_read)
{
    if (rank == 0) {
        urma_target_jetty_t *target = import_jetty(rjetty_of(1));
        post(READ, mem, LEN, .target = target);
        post(READ, mem + LEN, LEN, .target = target, .unsignalled = bug);
        complete(bug ? 1 : 2);
        OK(urma_unimport_jetty(target));
        post(WRITE, mem + PAGE, 8, .at = FLAG);
        complete(1);
    }
}

PROGRAM(segment_unimported_under_a_read)
{
    urma_target_seg_t *remote = share(me.seg);
    if (rank == 0) {
        post(READ, mem, LEN, .remote = remote);
        BUG_SWAPS(complete(1), OK(urma_unimport_seg(remote)));
    }
}

PROGRAM(source_unregistered_in_flight)
{
    if (rank == 0) {
        urma_target_seg_t *seg = enrol(mem, PAGE);
        post(WRITE, mem, LEN, .seg = seg);
        BUG_SWAPS(complete(1), OK(urma_unregister_seg(seg)));
    }
}

PROGRAM(posted_receive_unregistered, .once = true)
{
    urma_target_seg_t *seg = enrol(mem, PAGE);
    if (rank == 1)
        receive_in(seg, mem, LEN);
    if (bug)
        OK(urma_unregister_seg(seg));
    barrier();
    if (rank == 0) {
        post(SEND, mem, LEN);
        complete(1);
    } else {
        arrival();
    }
    if (!bug)
        OK(urma_unregister_seg(seg));
}

/* The owner withdraws its segment on hearing that the last WRITE has been posted. */
PROGRAM(segment_withdrawn_under_a_peers_write)
{
    urma_target_seg_t *seg = enrol(mem, PAGE), *remote = share(seg);
    if (rank == 0) {
        post(WRITE, mem, LEN, .remote = remote);
        BUG_SWAPS(complete(1), barrier());
        OK(urma_unimport_seg(remote));
    } else {
        barrier();
    }
    OK(urma_unregister_seg(seg));
}

/* ---- Released objects. Like most teardown code, these ignore what the releases return. ---- */

static void write_once(request_t request)
{
    post_chain(&request, 1);
    complete(1);
}

PROGRAM(deleted_jetty_posted_to, .once = true)
{
    urma_jetty_t *jetty = new_jetty(send_cfg(me.send_jfc));
    BUG_SWAPS(write_once((request_t){WRITE, mem, LEN, .at = PAGE, .jetty = jetty}), urma_delete_jetty(jetty));
}

PROGRAM(unimported_target_posted_to, .once = true)
{
    urma_target_jetty_t *target = import_jetty(rjetty_of(!rank));
    BUG_SWAPS(write_once((request_t){WRITE, mem, LEN, .at = PAGE, .target = target}), urma_unimport_jetty(target));
}

PROGRAM(unimported_segment_written_to, .once = true)
{
    urma_target_seg_t *remote = share(me.seg);
    if (rank == 0)
        BUG_SWAPS(write_once((request_t){WRITE, mem, LEN, .remote = remote}), urma_unimport_seg(remote));
}

PROGRAM(unregistered_segment_written_from, .once = true)
{
    urma_target_seg_t *seg = enrol(mem, PAGE);
    BUG_SWAPS(write_once((request_t){WRITE, mem, LEN, .at = PAGE, .seg = seg}), urma_unregister_seg(seg));
}

/* A last poll, to drain it. */
PROGRAM(deleted_jfc_polled, .nodes = 1, .once = true)
{
    urma_cr_t cr;
    urma_jfc_t *jfc = urma_create_jfc(me.ctx, &(urma_jfc_cfg_t){.depth = DEPTH});
    BUG_SWAPS(urma_poll_jfc(jfc, 1, &cr), urma_delete_jfc(jfc));
}

PROGRAM(segment_unregistered_twice, .nodes = 1, .once = true)
{
    urma_target_seg_t *seg = enrol(mem, PAGE);
    urma_unregister_seg(seg);
    if (bug)
        urma_unregister_seg(seg);
}

/* Two connections to one peer share an import, and each releases it. */
PROGRAM(target_unimported_twice, .once = true)
{
    urma_target_jetty_t *first = import_jetty(rjetty_of(!rank));
    urma_target_jetty_t *second = bug ? first : import_jetty(rjetty_of(!rank));
    urma_unimport_jetty(first);
    urma_unimport_jetty(second);
}

/* liburma frees the struct, and the program then loads the id from it. */
PROGRAM(deleted_jettys_id_loaded, .nodes = 1, .once = true)
{
    urma_jetty_t *jetty = new_jetty(send_cfg(me.send_jfc));
    uint32_t id = jetty->jetty_id.id, closed;
    BUG_SWAPS(closed = jetty->jetty_id.id, urma_delete_jetty(jetty));
    EXPECT(closed == id);
}

PROGRAM(context_open_at_uninit, .nodes = 1, .bare = true)
{
    OK(urma_init(NULL));
    open_node();
    if (!bug)
        close_node();
    urma_uninit();
}

/* ---- Forks (THR-3) ---- */

static void await_child(pid_t child)
{
    int status;
    MUST(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void start(void)
{
    OK(urma_init(NULL));
    open_node();
}

static void stop(void)
{
    close_node();
    OK(urma_uninit());
}

/* The child writes a snapshot, and never calls URMA. */
static void fork_a_helper(void)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    await_child(child);
}

PROGRAM(helper_forked_with_live_objects, .nodes = 1, .bare = true)
{
    BUG_SWAPS(fork_a_helper(), start());
    fill(mem, LEN, 1);
    stop();
}

/* A server sets everything up, and then goes into the background. */
PROGRAM(worker_inherits_its_objects, .nodes = 1, .bare = true)
{
    if (bug)
        start();
    pid_t child = fork();
    if (child) {
        await_child(child);
        _exit(0);
    }
    if (!bug)
        start();
    receive(mem, LEN);
    stop();
}
