/* What the drop-in adds, or has only in the current ABI. */
#include "rig.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <urma_perf.h>
#include <urma_provider.h>

static void sloppy_teardowns_get_errors(void)
{
    rig_t r = rig_open(URMA_TM_RC);
    CHECK(urma_bind_jetty(r.jetty, NULL) == URMA_EINVAL);
    CHECK(urma_modify_jetty(r.jetty, &(urma_jetty_attr_t){.state = URMA_JETTY_STATE_RESET}) == URMA_EINVAL);
    CHECK(urma_unimport_jetty(r.peer) == URMA_FAIL);
    CHECK(urma_delete_jetty(r.jetty) == URMA_ENOPERM);
    CHECK(urma_delete_context(r.ctx) == URMA_EAGAIN);
    CHECK(urma_unregister_seg(r.remote) == URMA_EINVAL && urma_unimport_seg(r.local) == URMA_EINVAL);
    CHECK(urma_delete_jfc((urma_jfc_t *)r.jfr) == URMA_EINVAL);
    CHECK(urma_delete_jfr((urma_jfr_t *)0x10) == URMA_EINVAL);
    rig_close(r);

    /* Newer objects must not be taken for the old. */
    rig_t newer = rig_open(URMA_TM_RC);
    urma_cr_t cr;
    CHECK(urma_unimport_jetty(r.peer) == URMA_EINVAL && urma_unimport_seg(r.remote) == URMA_EINVAL);
    CHECK(urma_unbind_jetty(r.jetty) == URMA_EINVAL && urma_delete_jetty(r.jetty) == URMA_EINVAL);
    CHECK(urma_unregister_seg(r.local) == URMA_EINVAL && urma_delete_context(r.ctx) == URMA_EINVAL);
    CHECK(urma_poll_jfc(r.jfc, 1, &cr) == -1 && urma_flush_jetty(r.jetty, 1, &cr) == -URMA_EINVAL);
    CHECK(!urma_create_jfce(r.ctx) && errno == EINVAL);
    rig_close(newer);
}

static void objects_outlive_uninit(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    /* The memory of a posted receive goes first, as in upstream's sample. */
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    urma_target_seg_t *seg = urma_register_seg(r.ctx, &(urma_seg_cfg_t){
        .va = (uintptr_t)page, .len = 4096, .flag.bs.access = URMA_ACCESS_LOCAL_ONLY});
    OK(urma_recv(r.jfr, seg, (uintptr_t)page, 4096, 0));
    CHECK(munmap(page, 4096) == 0);
    OK(urma_uninit());
    urma_sge_t src = word(0, r.local), dst = word(1, r.remote);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    CHECK(urma_post_jetty_send_wr(r.jetty, &wr, &bad) != URMA_SUCCESS && bad == &wr);
    CHECK(strcmp(r.ctx->dev->name, "soft0") == 0);
    rig_close(rig_open(URMA_TM_RM));
}

static void the_ops_table_is_real(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_rjetty_t *remote;
    uint32_t length;
    OK(urma_get_rjetty(r.jetty, &remote, &length));
    CHECK(length == sizeof *remote && remote->flag.bs.order_type == URMA_OI);
    CHECK(remote->flag.bs.token_policy == URMA_TOKEN_PLAIN_TEXT);
    urma_target_jetty_t *peer =
        r.ctx->ops->import_jetty_ex(r.ctx, remote, &(urma_token_t){TOKEN}, &(urma_active_tp_cfg_t){0});
    CHECK(peer && peer->id.id == r.jetty->jetty_id.id);
    OK(urma_unimport_jetty(peer));

    /* Programs mix these with their own allocations. */
    urma_seg_t *seg;
    OK(urma_get_seg_ctx(r.local, &seg, &length));
    CHECK(length == sizeof *seg && seg->token_id == r.local->seg.token_id);
    free(seg);
    free(remote);
    urma_put_rjetty(calloc(1, sizeof *remote));
    rig_close(r);
}

static void options_and_the_order_type_show_in_the_structs(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_jetty_cfg_t cfg = {.flag.bs.share_jfr = 1, .jfs_cfg = send_cfg(r.jfc, URMA_TM_RM), .shared.jfr = r.jfr};
    urma_jetty_t *jetty;
    uint32_t depth = 7;
    OK(urma_alloc_jetty(r.ctx, &cfg, &jetty));
    CHECK(cfg.jfs_cfg.flag.bs.order_type == URMA_OI);
    CHECK(urma_set_jetty_opt(jetty, URMA_JFS_DEPTH, &depth, 2) == URMA_EINVAL);
    OK(urma_set_jetty_opt(jetty, URMA_JFS_DEPTH, &depth, sizeof depth));
    CHECK(jetty->jetty_cfg.jfs_cfg.depth == 7 && !jetty->urma_jetty_opt.is_actived);
    OK(urma_active_jetty(jetty));
    CHECK(jetty->urma_jetty_opt.is_actived && jetty->jetty_id.id != 0);
    OK(urma_delete_jetty(jetty));
    rig_close(r);
}

static char logged[1024];
static int logged_level, logged_line;

static void keep(int level, char *message)
{
    logged_level = level;
    snprintf(logged, sizeof logged, "%s", message);
}

static void keep_with_place(int level, const char *file, const char *function, int line, char *message)
{
    logged_line = *file && *function ? line : 0;
    keep(level, message);
}

static void warnings_reach_the_callback(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    OK(urma_register_log_func(keep));
    urma_log_set_thread_tag("tagged");
    CHECK(strcmp(urma_log_get_thread_tag(), "tagged") == 0);
    urma_delete_jfs(NULL);
    CHECK(logged_level == URMA_VLOG_LEVEL_ERR && strstr(logged, "[tagged] urma_delete_jfs: the JFS is NULL"));

    OK(urma_register_loc_log_func(keep_with_place));
    CHECK(!urma_create_jfc(r.ctx, &(urma_jfc_cfg_t){.depth = 0}));
    CHECK(logged_line > 0 && strstr(logged, "depth"));

    *logged = 0;
    urma_log_set_level(URMA_VLOG_LEVEL_CRIT);
    urma_delete_jfs(NULL);
    CHECK(urma_log_get_level() == URMA_VLOG_LEVEL_CRIT && !*logged);
    urma_log_set_level(URMA_VLOG_LEVEL_WARNING);
    OK(urma_unregister_log_func());
    urma_delete_jfs(NULL);
    CHECK(!*logged);
    rig_close(r);
}

static void perf_counts_calls_while_it_runs(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_cr_t cr;
    OK(urma_start_perf());
    for (int i = 0; i < 30; i++) {
        urma_poll_jfc(r.jfc, 1, &cr);
        if (i == 24)
            OK(urma_stop_perf());
    }
    char report[4096];
    uint32_t length = 8;
    CHECK(urma_get_perf_info(report, &length) == URMA_EINVAL);
    length = sizeof report;
    OK(urma_get_perf_info(report, &length));
    int samples = 0;
    CHECK(length == strlen(report) + 1 && strstr(report, "UB_POLL_JFC") && !strstr(report, "POST"));
    CHECK(sscanf(strstr(report, "UB_POLL_JFC"), "%*s | %d", &samples) == 1 && samples == 25);
    rig_close(r);
}

static void the_device_is_in_sysfs(void)
{
    char path[PATH_MAX], *allocated = realpath("/sys/class/ubcore/soft0", NULL);
    CHECK(allocated && realpath("/sys/class/ubcore/soft0", path) && strcmp(path, allocated) == 0);
    CHECK(!realpath("/sys/class/ubcore/udma0", path) && errno == ENOENT);
    struct stat status;
    CHECK(access("/sys/class/ubcore/soft0", R_OK) == 0 && lstat("/sys/class/ubcore/soft0", &status) == 0);
    CHECK(realpath("/proc/../proc", path) && strcmp(path, "/proc") == 0);
    free(allocated);
}

MAIN(CASE(sloppy_teardowns_get_errors), CASE(objects_outlive_uninit), CASE(the_ops_table_is_real),
     CASE(options_and_the_order_type_show_in_the_structs), CASE(warnings_reach_the_callback),
     CASE(perf_counts_calls_while_it_runs), CASE(the_device_is_in_sysfs))
