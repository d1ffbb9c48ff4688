/* A liburma that moves no data. It notes what it is given, and trusts it as a driver would. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "urma_api.h"

#ifndef DEVICES
#define DEVICES 1
#endif
#ifndef NAME
#define NAME "fake0"
#endif
#ifndef ATTR_SIZE
#define ATTR_SIZE sizeof(urma_device_attr_t)
#endif
#ifndef RJETTY_SIZE
#define RJETTY_SIZE sizeof(urma_rjetty_t)
#endif
#ifndef LEAKED_REFERENCES
#define LEAKED_REFERENCES 0
#endif
#define BONDING (NAME[0] == 'b')
#define NEW(type) ((type *)calloc(1, sizeof(type)))
#define DESTRUCTOR(name, type) \
    urma_status_t urma_##name(type *object) { note(#name); free(object); return 0; }

static char notes[1 << 16];
static bool started;
static urma_device_t device = {.name = NAME}, other = {.name = "another"};
static urma_cr_t records[512];
static int record_count;
static urma_jfc_t *armed;
static urma_async_event_t event;
static urma_notify_t notification;

static void note(const char *format, ...)
{
    size_t used = strlen(notes);
    va_list arguments;
    if (used > sizeof notes - 256) return;
    va_start(arguments, format);
    vsnprintf(notes + used, 250, format, arguments);
    va_end(arguments);
    strcat(notes, "\n");
}

/* The calls since the last time, one a line. */
char *fake_notes(void) { return notes; }

urma_status_t urma_init(urma_init_attr_t *attr)
{
    if (started) return URMA_EEXIST;
    note("init");
    started = true;
    return 0;
}

urma_status_t urma_uninit(void) { note("uninit"); started = false; return 0; }

urma_device_t **urma_get_device_list(int *count)
{
    static urma_device_t *list[] = {&device, &other};
    *count = DEVICES;
    return DEVICES ? list : NULL;
}

urma_eid_info_t *urma_get_eid_list(urma_device_t *dev, uint32_t *count)
{
    static urma_eid_info_t list[] = {{.eid.raw[15] = 1, .eid_index = 3}};
    *count = 1;
    return list;
}

urma_status_t urma_query_device(urma_device_t *dev, urma_device_attr_t *attr)
{
    memset(attr, 0, ATTR_SIZE);
    attr->dev_cap.max_eid_cnt = 9;
    attr->port_cnt = 1;
    attr->port_attr[0].state = URMA_PORT_ACTIVE;
    return 0;
}

urma_context_t *urma_create_context(urma_device_t *dev, uint32_t index)
{
    if (index != 3) { errno = EIO; return NULL; }
    urma_context_t *ctx = NEW(urma_context_t);
    ctx->dev = dev;
    ctx->ref.atomic_cnt = 1 + LEAKED_REFERENCES;
    ctx->async_fd = eventfd(0, EFD_CLOEXEC);
    return ctx;
}

urma_jfce_t *urma_create_jfce(urma_context_t *ctx)
{
    urma_jfce_t *jfce = NEW(urma_jfce_t);
    jfce->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return jfce;
}

urma_jfc_t *urma_create_jfc(urma_context_t *ctx, urma_jfc_cfg_t *cfg)
{
    if (cfg->depth == 0) return NULL; /* without errno, as udma does */
    urma_jfc_t *jfc = NEW(urma_jfc_t);
    note("create_jfc lock_free=%d", cfg->flag.bs.lock_free);
    jfc->jfc_cfg = *cfg;
    jfc->jfc_cfg.depth = 64;
    return jfc;
}

urma_jfr_t *urma_create_jfr(urma_context_t *ctx, urma_jfr_cfg_t *cfg)
{
    urma_jfr_t *jfr = NEW(urma_jfr_t);
    jfr->urma_ctx = ctx;
    jfr->jfr_cfg = *cfg;
    return jfr;
}

/* Any change raises JFR_LIMIT. */
urma_status_t urma_modify_jfr(urma_jfr_t *jfr, urma_jfr_attr_t *attr)
{
    event = (urma_async_event_t){jfr->urma_ctx, {.jfr = jfr}, URMA_EVENT_JFR_LIMIT, "private"};
    return eventfd_write(jfr->urma_ctx->async_fd, 1);
}

/* As a bonding device does at PORT level, it claims a state and writes none. */
urma_status_t urma_query_jfr(urma_jfr_t *jfr, urma_jfr_cfg_t *cfg, urma_jfr_attr_t *attr)
{
    attr->mask = JFR_STATE;
    return 0;
}

urma_status_t urma_get_async_event(urma_context_t *ctx, urma_async_event_t *out)
{
    eventfd_t count;
    if (eventfd_read(ctx->async_fd, &count)) {
        if (BONDING) abort();
        return URMA_FAIL;
    }
    *out = event;
    return 0;
}

void urma_ack_async_event(urma_async_event_t *acked) { note("ack_async_event %s", acked->priv); }

urma_jetty_t *urma_create_jetty(urma_context_t *ctx, urma_jetty_cfg_t *cfg)
{
    urma_jetty_t *jetty = NEW(urma_jetty_t);
    jetty->jetty_cfg = *cfg;
    jetty->jetty_id.id = 1030;
    return jetty;
}

urma_status_t urma_query_jetty(urma_jetty_t *jetty, urma_jetty_cfg_t *cfg, urma_jetty_attr_t *attr)
{
    *attr = (urma_jetty_attr_t){.mask = 0, .state = URMA_JETTY_STATE_READY};
    return 0;
}

urma_status_t urma_get_rjetty(urma_jetty_t *jetty, urma_rjetty_t **rjetty, uint32_t *length)
{
    *length = RJETTY_SIZE;
    return 0;
}

urma_target_jetty_t *urma_import_jetty(urma_context_t *ctx, urma_rjetty_t *remote, urma_token_t *token)
{
    urma_target_jetty_t *target = NEW(urma_target_jetty_t);
    note("import_jetty tp_type=%d policy=%d token=%u", remote->tp_type, remote->flag.bs.token_policy, token->token);
    target->id = remote->jetty_id;
    target->type = remote->type;
    target->tp.tpn = 77;
    return target;
}

urma_notifier_t *urma_create_notifier(urma_context_t *ctx) { return NEW(urma_notifier_t); }

/* It always fails, later. */
urma_target_jetty_t *urma_import_jetty_async(urma_notifier_t *notifier, const urma_rjetty_t *remote,
                                             const urma_token_t *token, uint64_t user_ctx, int timeout)
{
    notification = (urma_notify_t){.status = URMA_ETIMEOUT, .user_ctx = user_ctx};
    return notification.tjetty = NEW(urma_target_jetty_t);
}

int urma_wait_notify(urma_notifier_t *notifier, uint32_t room, urma_notify_t *out, int timeout)
{
    *out = notification;
    free(notification.tjetty);
    return 1;
}

urma_status_t urma_bind_jetty(urma_jetty_t *jetty, urma_target_jetty_t *target)
{
    jetty->remote_jetty = target;
    return 0;
}

urma_status_t urma_unbind_jetty(urma_jetty_t *jetty)
{
    note("unbind_jetty");
    jetty->remote_jetty = NULL;
    return 0;
}

urma_target_seg_t *urma_register_seg(urma_context_t *ctx, urma_seg_cfg_t *cfg)
{
    return NEW(urma_target_seg_t);
}

urma_target_seg_t *urma_import_seg(urma_context_t *ctx, urma_seg_t *seg, urma_token_t *token,
                                   uint64_t addr, urma_import_seg_flag_t flag)
{
    urma_target_seg_t *target = NEW(urma_target_seg_t);
    target->seg = *seg;
    return target;
}

static void note_request(const urma_jfs_wr_t *wr)
{
    const urma_sge_t *from = wr->rw.src.sge, *to = wr->rw.dst.sge;
    switch (wr->opcode) {
    case URMA_OPC_WRITE_NOTIFY:
        note("write %lu,%lu to %lu of %u, %lu to %lu of %u", from[0].addr, from[1].addr, to[0].addr,
             to[0].user_tseg->token_id, wr->rw.notify_data, to[1].addr, to[1].tseg->seg.token_id);
        break;
    case URMA_OPC_READ:
        note("read %lu of %u to %lu", from->addr, from->tseg->seg.token_id, to->addr);
        break;
    case URMA_OPC_CAS:
        note("cas %lu to %lu, high halves %lu %lu", wr->cas.dst->addr, wr->cas.src->addr,
             ((uint64_t *)wr->cas.cmp_addr)[1], ((uint64_t *)wr->cas.swap_addr)[1]);
        break;
    default:
        note("opcode %#x to %u", wr->opcode, wr->tjetty->id.id);
    }
}

/* Each request completes at once, and keeps its slot until it is polled. */
urma_status_t urma_post_jetty_send_wr(urma_jetty_t *jetty, urma_jfs_wr_t *wr, urma_jfs_wr_t **bad)
{
    const urma_jfs_wr_t *first = wr;
    int count = 0;
    for (const urma_jfs_wr_t *it = wr; BONDING && it; it = it->next, count++) {
        if (it->tjetty != first->tjetty || count == 280) abort();
        if (it->opcode == URMA_OPC_READ && !it->rw.dst.num_sge) { *bad = (void *)it; return URMA_EINVAL; }
    }
    if (BONDING) note("list of %d", count);
    for (; wr; wr = wr->next) {
        if (record_count == (int)jetty->jetty_cfg.jfs_cfg.depth) { *bad = wr; return URMA_ENOMEM; }
        note_request(wr);
        records[record_count++] = (urma_cr_t){.user_ctx = wr->user_ctx, .user_data = (uintptr_t)jetty + BONDING,
                                              .flag.bs.jetty = 1, .local_id = jetty->jetty_id.id};
    }
    return 0;
}

/* Two receives fit. As on a bonding device, a refusal names a copy of the request. */
urma_status_t urma_post_jfr_wr(urma_jfr_t *jfr, urma_jfr_wr_t *wr, urma_jfr_wr_t **bad)
{
    static urma_jfr_wr_t copy;
    static int posted;
    for (; wr; wr = wr->next, posted++)
        if (posted == 2) { *bad = &copy; return URMA_ENOMEM; }
    return 0;
}

int urma_poll_jfc(urma_jfc_t *jfc, int room, urma_cr_t *out)
{
    int count = room < record_count ? room : record_count;
    memcpy(out, records, count * sizeof *out);
    memmove(records, records + count, (record_count -= count) * sizeof *out);
    return count;
}

/* Arming raises an event at once. */
urma_status_t urma_rearm_jfc(urma_jfc_t *jfc, bool solicited_only)
{
    armed = jfc;
    return eventfd_write(jfc->jfc_cfg.jfce->fd, 1);
}

int urma_wait_jfc(urma_jfce_t *jfce, uint32_t room, int timeout, urma_jfc_t **out)
{
    eventfd_t count;
    if (eventfd_read(jfce->fd, &count)) return 0;
    *out = armed;
    return 1;
}

void urma_ack_jfc(urma_jfc_t **jfcs, uint32_t *counts, uint32_t len) { note("ack_jfc %u", *counts); }

/* It stops at the second JFC. */
urma_status_t urma_delete_jfc_batch(urma_jfc_t **jfcs, int len, urma_jfc_t **bad)
{
    free(jfcs[0]);
    if (len == 1) return 0;
    *bad = jfcs[1];
    return URMA_FAIL;
}

urma_status_t urma_alloc_jetty(urma_context_t *ctx, urma_jetty_cfg_t *cfg, urma_jetty_t **jetty)
{
    *jetty = urma_create_jetty(ctx, cfg);
    return 0;
}

/* It knows only the receive JFC. */
urma_status_t urma_set_jetty_opt(urma_jetty_t *jetty, uint64_t opt, void *value, uint32_t len)
{
    memcpy(&jetty->jetty_cfg.shared.jfc, value, len);
    return 0;
}

urma_status_t urma_active_jetty(urma_jetty_t *jetty)
{
    note("active_jetty depth=%u", jetty->jetty_cfg.shared.jfc->jfc_cfg.depth);
    return 0;
}

urma_status_t urma_delete_context(urma_context_t *ctx)
{
    if (ctx->ref.atomic_cnt > 1) return URMA_EAGAIN;
    note("delete_context");
    free(ctx);
    return 0;
}

DESTRUCTOR(delete_jfce, urma_jfce_t)
DESTRUCTOR(delete_jfc, urma_jfc_t)
DESTRUCTOR(delete_jfr, urma_jfr_t)
DESTRUCTOR(delete_jetty, urma_jetty_t)
DESTRUCTOR(delete_notifier, urma_notifier_t)
DESTRUCTOR(unimport_jetty, urma_target_jetty_t)
DESTRUCTOR(unregister_seg, urma_target_seg_t)
DESTRUCTOR(unimport_seg, urma_target_seg_t)
