/* The calls into liburma that all programs make in the same way, and make rightly. */
#include "launch.h"

#include <sched.h>

_Thread_local node_t me;
_Thread_local uint8_t *mem;

static urma_transport_mode_t mode(void)
{
    return options.rc ? URMA_TM_RC : options.um ? URMA_TM_UM : URMA_TM_RM;
}

static uint8_t priority_for(bool ctp)
{
    urma_device_attr_t attr;
    OK(urma_query_device(me.ctx->dev, &attr));
    for (uint8_t priority = 0;; priority++) {
        MUST(priority < 16);
        if (ctp ? attr.dev_cap.priority_info[priority].tp_type.bs.ctp : attr.dev_cap.priority_info[priority].tp_type.bs.rtp)
            return priority;
    }
}

urma_jfs_cfg_t send_cfg(urma_jfc_t *jfc)
{
    return (urma_jfs_cfg_t){.depth = DEPTH, .flag.bs.outorder_comp = options.outorder, .trans_mode = mode(),
                            .priority = priority_for(options.ctp != options.wrong_priority), .max_sge = 2,
                            .max_rsge = 1, .max_inline_data = 64, .rnr_retry = 7, .err_timeout = 24, .jfc = jfc};
}

urma_jfr_cfg_t recv_cfg(urma_jfc_t *jfc)
{
    return (urma_jfr_cfg_t){.depth = DEPTH, .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT, .trans_mode = mode(),
                            .max_sge = 1, .min_rnr_timer = 8, .jfc = jfc, .token_value = {TOKEN}};
}

urma_jetty_t *new_jetty(urma_jfs_cfg_t cfg)
{
    urma_jetty_t *jetty =
        urma_create_jetty(me.ctx, &(urma_jetty_cfg_t){.flag.bs.share_jfr = 1, .jfs_cfg = cfg, .shared.jfr = me.jfr});
    MUST(jetty);
    return jetty;
}

urma_seg_cfg_t seg_cfg(void *start, size_t len)
{
    return (urma_seg_cfg_t){.va = (uintptr_t)start, .len = len, .token_value = {TOKEN},
                            .flag.bs = {.token_policy = URMA_TOKEN_PLAIN_TEXT,
                                        .access = URMA_ACCESS_READ | URMA_ACCESS_WRITE | URMA_ACCESS_ATOMIC}};
}

urma_target_seg_t *enrol(void *start, size_t len)
{
    urma_seg_cfg_t cfg = seg_cfg(start, len);
    urma_target_seg_t *seg = urma_register_seg(me.ctx, &cfg);
    MUST(seg);
    return seg;
}

urma_rjetty_t rjetty_of(int node)
{
    return (urma_rjetty_t){.jetty_id = shared->jetty[node], .trans_mode = mode(), .type = URMA_JETTY,
                           .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT,
                           .tp_type = options.um ? URMA_UTP : options.ctp ? URMA_CTP : URMA_RTP};
}

urma_target_jetty_t *import_jetty(urma_rjetty_t remote)
{
    urma_target_jetty_t *target = urma_import_jetty(me.ctx, &remote, &(urma_token_t){TOKEN});
    MUST(target);
    return target;
}

urma_target_seg_t *import_seg(urma_seg_t remote)
{
    urma_import_seg_flag_t flag = {.bs.access = URMA_ACCESS_READ | URMA_ACCESS_WRITE | URMA_ACCESS_ATOMIC};
    urma_target_seg_t *seg = urma_import_seg(me.ctx, &remote, &(urma_token_t){TOKEN}, 0, flag);
    MUST(seg);
    return seg;
}

urma_target_seg_t *share(urma_target_seg_t *seg)
{
    if (rank == 1)
        shared->offer = seg->seg;
    barrier();
    if (rank != 1)
        seg = import_seg(shared->offer);
    barrier();
    return seg;
}

uint8_t *map(size_t len)
{
    void *start = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(start != MAP_FAILED);
    return start;
}

void open_node(void)
{
    int count;
    urma_device_t **devices = urma_get_device_list(&count);
    MUST(devices && (me.ctx = urma_create_context(devices[0], 0)));
    urma_free_device_list(devices);
    MUST(me.jfce = urma_create_jfce(me.ctx));
    MUST(me.send_jfc = urma_create_jfc(me.ctx, &(urma_jfc_cfg_t){.depth = 4 * DEPTH}));
    MUST(me.recv_jfc = urma_create_jfc(me.ctx, &(urma_jfc_cfg_t){.depth = 4 * DEPTH, .jfce = me.jfce}));
    urma_jfr_cfg_t cfg = recv_cfg(me.recv_jfc);
    MUST(me.jfr = urma_create_jfr(me.ctx, &cfg));
    me.jetty = new_jetty(send_cfg(me.send_jfc));
    me.seg = enrol(mem = map(MEMORY), MEMORY);

    shared->jetty[rank] = me.jetty->jetty_id;
    shared->seg[rank] = me.seg->seg;
    barrier();
    for (int node = 0; node < options.nodes; node++)
        if (node != rank)
            me.peer[node] = (peer_t){import_jetty(rjetty_of(node)), import_seg(shared->seg[node])};
    if (options.rc)
        OK(urma_bind_jetty(me.jetty, me.peer[!rank].jetty));
}

void close_node(void)
{
    if (options.rc)
        OK(urma_unbind_jetty(me.jetty));
    for (int node = 0; node < options.nodes; node++) {
        if (node != rank) {
            OK(urma_unimport_jetty(me.peer[node].jetty));
            OK(urma_unimport_seg(me.peer[node].seg));
        }
    }
    barrier();
    OK(urma_delete_jetty(me.jetty));
    OK(urma_delete_jfr(me.jfr));
    OK(urma_delete_jfc(me.send_jfc));
    OK(urma_delete_jfc(me.recv_jfc));
    OK(urma_delete_jfce(me.jfce));
    OK(urma_unregister_seg(me.seg));
    OK(urma_delete_context(me.ctx));
    munmap(mem, MEMORY);
}

typedef struct {
    urma_jfs_wr_t wr;
    urma_sge_t local[2], remote[2];
} built_t;

static void build(built_t *built, const request_t *r)
{
    const peer_t *to = r->to ? r->to : &me.peer[rank != 1];
    urma_target_seg_t *seg = r->seg ? r->seg : me.seg, *remote = r->remote ? r->remote : to->seg;
    uint64_t base = remote->seg.ubva.va;
    *built = (built_t){
        .wr = {.opcode = r->op, .flag.value = r->flags, .tjetty = r->target ? r->target : to->jetty, .user_ctx = r->id},
        .local = {{(uintptr_t)r->buf, r->len, seg}, {(uintptr_t)r->tail, r->tail_len, seg}},
        .remote = {{base + r->at, r->len + r->tail_len, remote}, {base + FLAG, 8, remote}}};
    urma_jfs_wr_t *wr = &built->wr;
    wr->flag.bs.complete_enable = !r->unsignalled;
    urma_sg_t here = {built->local, !!r->buf + !!r->tail}, there = {built->remote, r->op == WRITE_NOTIFY ? 2 : 1};
    if (r->op == SEND || r->op == SEND_IMM)
        wr->send = (urma_send_wr_t){.src = here, .imm_data = r->value};
    else if (r->op == READ)
        wr->rw = (urma_rw_wr_t){.src = there, .dst = here};
    else if (r->op == FADD)
        wr->faa = (urma_faa_wr_t){.dst = built->remote, .src = built->local, .operand = r->value};
    else if (r->op == CAS)
        wr->cas = (urma_cas_wr_t){.dst = built->remote, .src = built->local, .cmp_data = r->compare, .swap_data = r->value};
    else
        wr->rw = (urma_rw_wr_t){.src = here, .dst = there, .notify_data = r->value};
}

void post_chain(const request_t *requests, size_t count)
{
    built_t built[count];
    for (size_t i = 0; i < count; i++) {
        build(&built[i], &requests[i]);
        if (i > 0)
            built[i - 1].wr.next = &built[i].wr;
    }
    urma_jfs_wr_t *bad;
    OK(urma_post_jetty_send_wr(requests->jetty ? requests->jetty : me.jetty, &built->wr, &bad));
}

void receive_in(urma_target_seg_t *seg, void *buf, uint32_t len)
{
    urma_sge_t room = {(uintptr_t)buf, len, seg};
    urma_jfr_wr_t wr = {.src = {&room, 1}, .user_ctx = (uintptr_t)buf}, *bad;
    OK(urma_post_jetty_recv_wr(me.jetty, &wr, &bad));
}

void receive(void *buf, uint32_t len)
{
    receive_in(me.seg, buf, len);
}

urma_cr_t next_record(urma_jfc_t *jfc)
{
    urma_cr_t cr;
    int polled;
    while ((polled = urma_poll_jfc(jfc, 1, &cr)) == 0)
        usleep(20);
    MUST(polled == 1);
    return cr;
}

uint64_t complete(int count)
{
    urma_cr_t cr = {0};
    while (count--)
        MUST((cr = next_record(me.send_jfc)).status == URMA_CR_SUCCESS);
    return cr.user_ctx;
}

urma_cr_t arrival(void)
{
    urma_cr_t cr = next_record(me.recv_jfc);
    MUST(cr.status == URMA_CR_SUCCESS);
    return cr;
}

void await_word(size_t at)
{
    while (!__atomic_load_n(&WORD(at), __ATOMIC_ACQUIRE))
        sched_yield();
}

void fill(void *buf, size_t len, uint8_t value)
{
    memset(buf, value, len);
}

bool holds(const void *buf, size_t len, uint8_t value)
{
    const uint8_t *bytes = buf;
    return bytes[0] == value && memcmp(bytes, bytes + 1, len - 1) == 0;
}
