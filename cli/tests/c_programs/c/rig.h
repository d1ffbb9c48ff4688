/* What the cases share: a checked set of queues that talk to themselves. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <urma_api.h>

#define CHECK(ok) \
    do { \
        if (!(ok)) { \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #ok); \
            exit(1); \
        } \
    } while (0)
#define OK(call) CHECK((call) == URMA_SUCCESS)
#define TOKEN 0x5eed
#define DEPTH 128

typedef struct {
    urma_context_t *ctx;
    urma_jfce_t *jfce;
    urma_jfc_t *jfc;
    urma_jfr_t *jfr;
    urma_jetty_t *jetty;
    urma_target_jetty_t *peer;
    urma_target_seg_t *local, *remote;
} rig_t;

static _Alignas(4096) uint64_t words[1024];

static inline urma_jfs_cfg_t send_cfg(urma_jfc_t *jfc, urma_transport_mode_t mode)
{
    return (urma_jfs_cfg_t){.depth = DEPTH, .trans_mode = mode, .max_sge = 8, .max_rsge = 1,
                            .max_inline_data = 64, .rnr_retry = 7, .err_timeout = 24, .jfc = jfc};
}

/* Opens a further rig, after `urma_init`. */
static inline rig_t rig_add(urma_transport_mode_t mode)
{
    rig_t r;
    urma_token_t token = {TOKEN};
    CHECK(r.ctx = urma_create_context(urma_get_device_by_name("soft0"), 0));
    CHECK(r.jfce = urma_create_jfce(r.ctx));
    CHECK(r.jfc = urma_create_jfc(r.ctx, &(urma_jfc_cfg_t){.depth = 1024, .jfce = r.jfce, .user_ctx = 11}));
    CHECK(r.jfr = urma_create_jfr(r.ctx, &(urma_jfr_cfg_t){
        .depth = DEPTH, .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT, .trans_mode = mode,
        .max_sge = 1, .jfc = r.jfc, .token_value = token}));
    CHECK(r.jetty = urma_create_jetty(r.ctx, &(urma_jetty_cfg_t){
        .flag.bs.share_jfr = 1, .jfs_cfg = send_cfg(r.jfc, mode), .shared.jfr = r.jfr}));
    urma_rjetty_t remote = {.jetty_id = r.jetty->jetty_id, .trans_mode = mode, .type = URMA_JETTY,
                            .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT, .tp_type = URMA_CTP};
    CHECK(r.peer = urma_import_jetty(r.ctx, &remote, &token));
    if (mode == URMA_TM_RC)
        OK(urma_bind_jetty(r.jetty, r.peer));
    CHECK(r.local = urma_register_seg(r.ctx, &(urma_seg_cfg_t){
        .va = (uintptr_t)words, .len = sizeof words, .token_value = token, .user_ctx = 12,
        .flag.bs = {.token_policy = URMA_TOKEN_PLAIN_TEXT,
                    .access = URMA_ACCESS_READ | URMA_ACCESS_WRITE | URMA_ACCESS_ATOMIC}}));
    CHECK(r.remote = urma_import_seg(r.ctx, &r.local->seg, &token, 0, (urma_import_seg_flag_t){.value = 0}));
    return r;
}

static inline rig_t rig_open(urma_transport_mode_t mode)
{
    OK(urma_init(NULL));
    return rig_add(mode);
}

static inline void rig_close(rig_t r)
{
    if (r.jetty->remote_jetty)
        OK(urma_unbind_jetty(r.jetty));
    OK(urma_unimport_jetty(r.peer));
    OK(urma_delete_jetty(r.jetty));
    OK(urma_delete_jfr(r.jfr));
    OK(urma_delete_jfc(r.jfc));
    OK(urma_delete_jfce(r.jfce));
    OK(urma_unimport_seg(r.remote));
    OK(urma_unregister_seg(r.local));
    OK(urma_delete_context(r.ctx));
    OK(urma_uninit());
}

static inline urma_sge_t word(int index, urma_target_seg_t *seg)
{
    return (urma_sge_t){.addr = (uintptr_t)&words[index], .len = 8, .tseg = seg};
}

static inline urma_jfs_wr_t write_wr(const rig_t *r, urma_sge_t *dst, urma_sge_t *src)
{
    return (urma_jfs_wr_t){.opcode = URMA_OPC_WRITE, .flag.bs.complete_enable = 1, .tjetty = r->peer,
                           .rw = {.src = {src, 1}, .dst = {dst, 1}}};
}

/* Takes exactly this many records, all successes. */
static inline void complete(const rig_t *r, int count, urma_cr_t *crs)
{
    time_t deadline = time(NULL) + 120;
    for (int taken = 0; taken < count; sched_yield()) {
        int polled = urma_poll_jfc(r->jfc, count - taken, crs + taken);
        CHECK(polled >= 0 && time(NULL) < deadline);
        taken += polled;
    }
    for (int i = 0; i < count; i++)
        CHECK(crs[i].status == URMA_CR_SUCCESS);
}

typedef struct {
    const char *name;
    void (*run)(void);
} case_t;

#define CASE(name) {#name, name}

/* Runs the cases that are named, or all. */
#define MAIN(...) \
    int main(int argc, char **argv) \
    { \
        const case_t cases[] = {__VA_ARGS__}; \
        int ran = 0; \
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) \
            if (argc == 1 || strcmp(argv[1], cases[i].name) == 0) \
                cases[i].run(), ran++; \
        return ran == 0; \
    }
