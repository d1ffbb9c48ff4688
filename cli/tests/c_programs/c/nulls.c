/* Spoils a sound call by one NULL at a time. Each must give EINVAL, and the sound one must not. */
#include "rig.h"

#include <stdarg.h>

typedef long (*any_function)(long, long, long, long, long);

#define END -1L
/* Numbers must be `long` and small, since every large argument is taken for a pointer. */
#define SPOIL(function, ...) spoil(#function, (any_function)(void (*)(void))function, __VA_ARGS__, END)

static int refused(any_function function, const long *a)
{
    errno = 0;
    function(a[0], a[1], a[2], a[3], a[4]);
    return errno == EINVAL;
}

static void spoil(const char *name, any_function function, ...)
{
    long arguments[6] = {0};
    va_list list;
    va_start(list, function);
    for (int i = 0; (arguments[i] = va_arg(list, long)) != END; i++)
        continue;
    va_end(list);

    for (int i = 0; i < 5; i++) {
        long kept = arguments[i];
        arguments[i] = 0;
        if (kept > 0xffff && !refused(function, arguments))
            printf("%s takes NULL for argument %d\n", name, i);
        arguments[i] = kept;
    }
    if (refused(function, arguments))
        printf("%s refuses the sound call\n", name);
}

static union {
    void *pointer;
    char bytes[1024];
} out, more;

#define QUEUE(kind, cfg, option) \
    do { \
        urma_##kind##_t *queue; \
        SPOIL(urma_create_##kind, r.ctx, &cfg); \
        SPOIL(urma_alloc_##kind, r.ctx, &cfg, &queue); \
        SPOIL(urma_set_##kind##_opt, queue, (long)option, &(uint32_t){8}, 4L); \
        SPOIL(urma_get_##kind##_opt, queue, (long)option, &out, 4L); \
        OK(urma_active_##kind(queue)); \
        SPOIL(urma_delete_##kind##_batch, &queue, 1L, &out); \
    } while (0)

int main(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_token_t token = {TOKEN};
    urma_jfs_t *jfs = urma_create_jfs(r.ctx, &r.jetty->jetty_cfg.jfs_cfg);

    SPOIL(urma_query_device, r.ctx->dev, &out);
    SPOIL(urma_get_eid_list, r.ctx->dev, &out);
    SPOIL(urma_get_net_addr_list, r.ctx, &out);
    SPOIL(urma_str_to_eid, "10.0.0.1", &out);
    SPOIL(urma_get_ip_by_eid, r.ctx, &r.ctx->eid, &more);
    SPOIL(urma_get_eid_by_ip, r.ctx, &more, &out);

    urma_jfc_cfg_t jfc_cfg = {.depth = 8};
    urma_jfs_cfg_t jfs_cfg = send_cfg(r.jfc, URMA_TM_RM);
    urma_jfr_cfg_t jfr_cfg = {.depth = 8, .trans_mode = URMA_TM_RM, .max_sge = 1, .jfc = r.jfc};
    urma_jetty_cfg_t jetty_cfg = {.flag.bs.share_jfr = 1, .jfs_cfg = jfs_cfg, .shared.jfr = r.jfr};
    QUEUE(jfc, jfc_cfg, URMA_JFC_DEPTH);
    QUEUE(jfs, jfs_cfg, URMA_JFS_DEPTH);
    QUEUE(jfr, jfr_cfg, URMA_JFR_DEPTH);
    QUEUE(jetty, jetty_cfg, URMA_JFS_DEPTH);
    SPOIL(urma_create_jetty_grp, r.ctx, &(urma_jetty_grp_cfg_t){.name = "group"});

    urma_seg_cfg_t seg_cfg = {.va = (uintptr_t)words, .len = 4096, .flag.bs.access = URMA_ACCESS_LOCAL_ONLY};
    SPOIL(urma_register_seg, r.ctx, &seg_cfg);
    SPOIL(urma_import_seg, r.ctx, &r.local->seg, &token, 0L, 0L);
    SPOIL(urma_get_seg_ctx, r.local, &out, &more);

    urma_rjetty_t *rjetty;
    urma_rjfr_t rjfr = {.jfr_id = r.jfr->jfr_id, .trans_mode = URMA_TM_RM,
                        .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT};
    urma_get_tp_cfg_t query = {.flag.bs.rtp = 1, .trans_mode = URMA_TM_RM, .local_eid = r.ctx->eid,
                               .peer_eid = r.ctx->eid};
    urma_notifier_t *notifier = urma_create_notifier(r.ctx);
    SPOIL(urma_get_rjetty, r.jetty, &rjetty, &out);
    SPOIL(urma_get_tp_list, r.ctx, &query, &(uint32_t){1}, &out);
    SPOIL(urma_import_jetty, r.ctx, rjetty, &token);
    SPOIL(urma_import_jetty_ex, r.ctx, rjetty, &token, &(urma_active_tp_cfg_t){0});
    SPOIL(urma_import_jfr, r.ctx, &rjfr, &token);
    SPOIL(urma_import_jfr_ex, r.ctx, &rjfr, &token, &(urma_active_tp_cfg_t){0});
    SPOIL(urma_import_jetty_async, notifier, rjetty, &token, 0L, 1000L);
    SPOIL(urma_wait_notify, notifier, 1L, &out, 0L);
    SPOIL(urma_advise_jetty, r.jetty, r.peer);

    urma_sge_t src = word(0, r.local), dst = word(1, r.remote);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src);
    urma_jfr_wr_t recv = {.src = {&src, 1}};
    SPOIL(urma_post_jetty_send_wr, r.jetty, &wr, &out);
    SPOIL(urma_post_jfs_wr, jfs, &wr, &out);
    SPOIL(urma_post_jetty_recv_wr, r.jetty, &recv, &out);
    SPOIL(urma_post_jfr_wr, r.jfr, &recv, &out);
    SPOIL(urma_poll_jfc, r.jfc, 1L, &out);
    SPOIL(urma_wait_jfc, r.jfce, 1L, 0L, &out);
    SPOIL(urma_ack_jfc, &r.jfc, &(uint32_t){0}, 1L);

    SPOIL(urma_query_jfs, jfs, &out, &more);
    SPOIL(urma_query_jfr, r.jfr, &out, &more);
    SPOIL(urma_query_jetty, r.jetty, &out, &more);
    SPOIL(urma_modify_jfc, r.jfc, &(urma_jfc_attr_t){.mask = JFC_MODERATE_COUNT, .moderate_count = 1});
    SPOIL(urma_modify_jfs, jfs, &(urma_jfs_attr_t){.mask = JFS_STATE, .state = URMA_JETTY_STATE_ERROR});
    SPOIL(urma_modify_jetty, r.jetty, &(urma_jetty_attr_t){.mask = JETTY_STATE, .state = URMA_JETTY_STATE_ERROR});
    SPOIL(urma_modify_jfr, r.jfr, &(urma_jfr_attr_t){.mask = JFR_STATE, .state = URMA_JFR_STATE_ERROR});
    SPOIL(urma_flush_jfs, jfs, 1L, &out);
    SPOIL(urma_flush_jetty, r.jetty, 1L, &out);
    return urma_uninit();
}
