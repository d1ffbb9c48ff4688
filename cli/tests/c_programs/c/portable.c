/* What C programs rely on, in every ABI. UMDK's own liburma passes these too. */
#include "rig.h"

#include <poll.h>

static void structs_hold_what_clients_read(void)
{
    rig_t r = rig_open(URMA_TM_RC);
    CHECK(strcmp(r.ctx->dev->name, "soft0") == 0 && r.ctx->dev->type == URMA_TRANSPORT_UB);
    uint32_t count;
    urma_eid_info_t *eids = urma_get_eid_list(r.ctx->dev, &count);
    CHECK(eids && count == 1 && memcmp(&eids[0].eid, &r.ctx->eid, sizeof r.ctx->eid) == 0);
    urma_free_eid_list(eids);
    CHECK(urma_get_device_by_eid(r.ctx->eid, URMA_TRANSPORT_UB) == r.ctx->dev);

    struct pollfd quiet[] = {{r.ctx->async_fd, POLLIN, 0}, {r.jfce->fd, POLLIN, 0}};
    CHECK(r.ctx->async_fd > 2 && r.jfce->fd > 2 && poll(quiet, 2, 0) == 0);
    CHECK(r.jfc->jfc_cfg.user_ctx == 11 && r.jfc->jfc_cfg.jfce == r.jfce && r.jfc->urma_ctx == r.ctx);
    CHECK(r.jetty->jetty_cfg.jfs_cfg.jfc == r.jfc && r.jetty->jetty_cfg.shared.jfc == r.jfc);
    CHECK(r.jetty->jetty_cfg.shared.jfr->jfr_cfg.token_value.token == TOKEN);
    CHECK(r.jetty->remote_jetty == r.peer && r.peer->id.id == r.jetty->jetty_id.id);
    CHECK(r.peer->tp_type == URMA_CTP && r.peer->flag.bs.token_policy == URMA_TOKEN_PLAIN_TEXT);
    CHECK(r.local->user_ctx == 12 && r.local->seg.ubva.va == (uintptr_t)words);
    CHECK(r.local->token_id->token_id == r.local->seg.token_id && !r.local->seg.attr.bs.user_token_id);
    CHECK(r.remote->seg.len == sizeof words);
    rig_close(r);
}

static void device_attributes_fill_exactly_their_struct(void)
{
    struct {
        urma_device_attr_t attr;
        char after[256];
    } filled;
    memset(&filled, 'x', sizeof filled);
    OK(urma_init(NULL));
    OK(urma_query_device(urma_get_device_by_name("soft0"), &filled.attr));
    CHECK(filled.attr.port_cnt == 1 && filled.attr.port_attr[0].state == URMA_PORT_ACTIVE);
    CHECK(filled.attr.reserved_jetty_id_max == 1023);
    for (size_t i = 0; i < sizeof filled.after; i++)
        CHECK(filled.after[i] == 'x');
    OK(urma_uninit());
}

static void init_does_not_nest_and_can_be_repeated(void)
{
    OK(urma_uninit());
    OK(urma_init(NULL));
    CHECK(urma_init(NULL) == URMA_EEXIST);
    CHECK(!urma_get_device_by_name("udma0") && errno == ENODEV);
    CHECK(!urma_create_context(urma_get_device_by_name("soft0"), 9) && errno == EIO);
    OK(urma_uninit());
    OK(urma_uninit());
}

/* Longer than any internal batch, in requests and in SGEs. */
static void a_long_list_runs_up_to_its_bad_request(void)
{
    enum { COUNT = 100, BAD = 70, PIECES = 8 };
    for (int by_provider = 0; by_provider < 2; by_provider++) {
        rig_t r = rig_open(URMA_TM_RM);
        static urma_sge_t src[COUNT][PIECES + 1], dst[COUNT];
        static urma_jfs_wr_t wrs[COUNT];
        for (int i = 0; i < COUNT; i++) {
            words[i] = 0x0101010101010101 * (i + 1), words[512 + i] = 0;
            for (int piece = 0; piece <= PIECES; piece++)
                src[i][piece] = (urma_sge_t){.addr = (uintptr_t)&words[i] + piece, .len = 1, .tseg = r.local};
            dst[i] = word(512 + i, r.remote);
            wrs[i] = write_wr(&r, &dst[i], src[i]);
            wrs[i].rw.src.num_sge = PIECES;
            wrs[i].user_ctx = i;
            wrs[i].next = i + 1 < COUNT ? &wrs[i + 1] : NULL;
        }
        if (by_provider)
            wrs[BAD].rw.src.num_sge = PIECES + 1;
        else
            wrs[BAD].opcode = URMA_OPC_LAST;
        urma_jfs_wr_t *bad = NULL;
        CHECK(urma_post_jetty_send_wr(r.jetty, wrs, &bad) == URMA_EINVAL && bad == &wrs[BAD]);
        urma_cr_t crs[BAD];
        complete(&r, BAD, crs);
        for (int i = 0; i < BAD; i++) {
            CHECK(crs[i].user_ctx == (uint64_t)i && crs[i].user_data == (uintptr_t)r.jetty);
            CHECK(words[512 + i] == words[i]);
        }
        CHECK(words[512 + BAD] == 0);
        rig_close(r);
    }
}

static void what_a_request_does_not_use_may_be_garbage(void)
{
    rig_t r = rig_open(URMA_TM_RC);
    void *garbage = (void *)0x10;
    uint64_t value = 77;
    urma_sge_t src = {.addr = (uintptr_t)&value, .len = 8, .tseg = garbage, .user_tseg = garbage};
    urma_sge_t dst = word(0, r.remote);
    dst.user_tseg = garbage;
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    wr.tjetty = garbage;
    wr.flag.bs.inline_flag = 1;
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
    urma_cr_t cr;
    complete(&r, 1, &cr);
    CHECK(words[0] == 77);
    rig_close(r);
}

/* OP-6 */
static void only_the_first_remote_sge_is_used(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    for (int i = 0; i < 8; i++)
        words[i] = i;
    urma_sge_t local[] = {word(0, r.local), word(1, r.local)}, remote[] = {word(2, r.remote), word(6, r.remote)};
    urma_jfs_wr_t wr = write_wr(&r, remote, local), *bad;
    urma_cr_t cr;
    wr.rw.src.num_sge = wr.rw.dst.num_sge = 2;
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
    complete(&r, 1, &cr);
    CHECK(words[2] == 0 && words[3] == 1 && words[6] == 6);

    remote[0] = word(4, r.remote);
    wr.opcode = URMA_OPC_READ, wr.rw.src.sge = remote, wr.rw.dst.sge = local;
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
    complete(&r, 1, &cr);
    CHECK(words[0] == 4 && words[1] == 5);
    rig_close(r);
}

/* OP-16 */
static void vendor_opcodes_are_refused(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    const int opcodes[] = {URMA_OPC_WRITE_ATOMIC, 0x80 /* FLUSH_DMA, which only some headers name */};
    for (int i = 0; i < 2; i++) {
        urma_sge_t src = word(0, r.local), dst[] = {word(1, r.remote), word(2, r.remote)};
        urma_jfs_wr_t wr = write_wr(&r, dst, &src), *bad = NULL;
        wr.opcode = (urma_opcode_t)opcodes[i], wr.rw.dst.num_sge = 2;
        CHECK(urma_post_jetty_send_wr(r.jetty, &wr, &bad) == URMA_EINVAL && bad == &wr);
    }
    rig_close(r);
}

/* POST-8 */
static void shorthand_calls_move_data(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    urma_jfs_cfg_t cfg = send_cfg(r.jfc, URMA_TM_RM);
    urma_jfs_t *jfs = urma_create_jfs(r.ctx, &cfg);
    urma_rjfr_t remote = {.jfr_id = r.jfr->jfr_id, .trans_mode = URMA_TM_RM,
                          .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT};
    urma_target_jetty_t *to = urma_import_jfr(r.ctx, &remote, &(urma_token_t){TOKEN});
    CHECK(jfs && to);
    urma_jfs_wr_flag_t flag = {.bs.complete_enable = 1};
    uintptr_t at = (uintptr_t)words;
    urma_cr_t crs[2];
    words[0] = 99, words[1] = words[2] = words[3] = 0;

    OK(urma_write(jfs, to, r.remote, r.local, at + 8, at, 8, flag, 1));
    complete(&r, 1, crs);
    OK(urma_read(jfs, to, r.local, r.remote, at + 16, at + 8, 8, flag, 2));
    complete(&r, 1, crs);
    CHECK(crs[0].user_ctx == 2 && crs[0].user_data == (uintptr_t)jfs);
    CHECK(urma_recv(r.jfr, r.local, 0, 8, 3) == URMA_FAIL);
    OK(urma_recv(r.jfr, r.local, at + 24, 8, 3));
    OK(urma_send(jfs, to, r.local, at + 16, 8, flag, 4));
    complete(&r, 2, crs);
    CHECK(words[3] == 99 && crs[crs[1].flag.bs.s_r].user_data == (uintptr_t)r.jfr);

    OK(urma_unimport_jfr(to));
    OK(urma_delete_jfs(jfs));
    rig_close(r);
}

static void eids_come_from_addresses_and_numbers(void)
{
    urma_eid_t eid, expected;
    urma_u32_to_eid(0x0a000102, &expected);
    CHECK(memcmp(expected.raw + 10, "\xff\xff\x0a\x00\x01\x02", 6) == 0);
    const char *same[] = {"10.0.1.2", "::ffff:10.0.1.2", "0000:0000:0000:0000:0000:ffff:0a00:0102",
                          "0xa000102", "167772418", "01200000402"};
    for (size_t i = 0; i < sizeof same / sizeof *same; i++)
        CHECK(urma_str_to_eid(same[i], &eid) == 0 && memcmp(&eid, &expected, sizeof eid) == 0);
    const char *wrong[] = {"", "7", "10.0.1", "-100", "4294967296", "soft0"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        CHECK(urma_str_to_eid(wrong[i], &eid) == -EINVAL);
}

MAIN(CASE(structs_hold_what_clients_read), CASE(device_attributes_fill_exactly_their_struct),
     CASE(init_does_not_nest_and_can_be_repeated), CASE(a_long_list_runs_up_to_its_bad_request),
     CASE(what_a_request_does_not_use_may_be_garbage), CASE(only_the_first_remote_sge_is_used),
     CASE(vendor_opcodes_are_refused), CASE(shorthand_calls_move_data),
     CASE(eids_come_from_addresses_and_numbers))
