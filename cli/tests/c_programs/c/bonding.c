/* A bonding device's C interface. Two contexts of this process stand for two hosts. */
#include "rig.h"

#include <poll.h>

#include <soft_urma.h>
#include <urma_ubagg.h>
#include <uvs_api.h>

typedef struct {
    urma_context_t *ctx;
    urma_jfce_t *jfce;
    urma_jfc_t *jfc;
    urma_jfr_t *jfr;
    urma_jetty_t *jetty;
    urma_target_seg_t *seg;
} end_t;

static urma_token_t token = {TOKEN};
static const urma_import_seg_flag_t reading_and_writing = {.bs.access = URMA_ACCESS_READ | URMA_ACCESS_WRITE};

static urma_status_t control(urma_context_t *ctx, uint32_t opcode, const void *in, uint32_t in_len, void *out,
                             uint32_t out_len)
{
    return urma_user_ctl(ctx, &(urma_user_ctl_in_t){(uintptr_t)in, in_len, opcode},
                         &(urma_user_ctl_out_t){.addr = (uintptr_t)out, .len = out_len});
}

static urma_context_t *open_bond(bondp_bonding_mode_t mode)
{
    urma_init(NULL);
    urma_context_t *ctx = urma_create_context(urma_get_device_by_name("bonding_dev_0"), 0);
    bondp_set_bonding_mode_in_t in = {mode, BONDP_BONDING_LEVEL_PORT};
    OK(control(ctx, BONDP_USER_CTL_SET_BONDING_MODE, &in, sizeof in, NULL, 0));
    return ctx;
}

/* With the ports listed, or all of them if `count` is 0. */
static end_t open_end(bondp_bonding_mode_t mode, const bondp_port_id_t *ports, uint32_t count)
{
    end_t e = {.ctx = open_bond(mode)};
    CHECK(e.jfce = urma_create_jfce(e.ctx));
    CHECK(e.jfc = urma_create_jfc(e.ctx, &(urma_jfc_cfg_t){.depth = 1024, .jfce = e.jfce}));
    CHECK(e.jfr = urma_create_jfr(e.ctx, &(urma_jfr_cfg_t){
        .depth = DEPTH, .trans_mode = URMA_TM_RM, .max_sge = 1, .jfc = e.jfc}));
    bondp_jetty_cfg_t cfg = {
        {.flag.bs = {.share_jfr = 1, .has_drv_ext = count > 0}, .jfs_cfg = send_cfg(e.jfc, URMA_TM_RM), .shared.jfr = e.jfr},
        ports, count};
    CHECK(e.jetty = urma_create_jetty(e.ctx, &cfg.base));
    CHECK(e.seg = urma_register_seg(e.ctx, &(urma_seg_cfg_t){
        .va = (uintptr_t)words, .len = sizeof words, .flag.bs.access = URMA_ACCESS_READ | URMA_ACCESS_WRITE}));
    return e;
}

static urma_cr_t record(const end_t *e)
{
    urma_cr_t cr;
    complete(&(rig_t){.jfc = e->jfc}, 1, &cr);
    return cr;
}

static void controls(void)
{
    const bondp_port_id_t ports[] = {{{2, 1, 1, 0}}, {{1, 1, 0, 0}}, {{2, 1, 1, 0}}};
    end_t e = open_end(BONDP_BONDING_MODE_ACTIVE_BACKUP, ports, 3);
    bondp_query_port_out_t used;
    OK(control(e.ctx, BONDP_USER_CTL_QUERY_PORT, &e.jetty, 8, &used, sizeof used));
    CHECK(used.enabled_count == 2 && used.active_indices[0] == 12 && used.active_indices[1] == 2);
    OK(control(e.ctx, BONDP_USER_CTL_QUERY_PORT, &e.jfr, 8, &used, sizeof used));
    CHECK(used.active_count == 4);
    bondp_get_jfce_fd_list_out_t fds;
    OK(control(e.ctx, BONDP_USER_CTL_GET_JFCE_FD_LIST, &e.jfce, 8, &fds, sizeof fds));
    CHECK(fds.count == 4 && fds.fd_list[4] == -1 && poll(&(struct pollfd){fds.fd_list[3], POLLIN, 0}, 1, 0) == 0);

    urma_context_t *other = open_bond(BONDP_BONDING_MODE_STANDALONE);
    urma_context_aggr_mode_t mode = URMA_AGGR_MODE_BALANCE;
    CHECK(control(other, BONDP_USER_CTL_QUERY_PORT, &e.jetty, 8, &used, sizeof used) == URMA_FAIL);
    CHECK(control(e.ctx, BONDP_USER_CTL_QUERY_PORT, &e.jetty, 8, &used, sizeof used - 1) == URMA_FAIL);
    CHECK(control(e.ctx, BONDP_USER_CTL_QUERY_PORT, &e.jfc, 8, &used, sizeof used) == URMA_FAIL);
    CHECK(control(e.ctx, BONDP_USER_CTL_GET_JFCE_FD_LIST, NULL, 8, &fds, sizeof fds) == URMA_FAIL);
    CHECK(control(other, 99, NULL, 0, NULL, 0) == URMA_FAIL);
    CHECK(urma_set_context_opt(e.ctx, URMA_OPT_AGGR_MODE, &mode, sizeof mode) == URMA_FAIL);
    CHECK(urma_set_context_opt(other, URMA_OPT_AGGR_MODE, &mode, 8) == URMA_EINVAL);
    OK(urma_set_context_opt(other, URMA_OPT_AGGR_MODE, &mode, sizeof mode));

    bondp_jfc_cfg_t jfc = {{.depth = 16, .flag.bs.has_drv_ext = 1}, NULL, 1};
    CHECK(!urma_create_jfc(e.ctx, &jfc.base) && errno == EINVAL);
    jfc.port_ids = ports;
    for (jfc.port_count = 0; jfc.port_count < 30; jfc.port_count += 21)
        CHECK(!urma_create_jfc(e.ctx, &jfc.base) && errno == EINVAL);
}

static void blobs(void)
{
    end_t a = open_end(BONDP_BONDING_MODE_BALANCE, NULL, 0), b = open_end(BONDP_BONDING_MODE_BALANCE, NULL, 0);
    urma_rjetty_t *rjetty;
    urma_seg_t *seg;
    uint32_t jetty_len, seg_len, follows;
    OK(urma_get_rjetty(b.jetty, &rjetty, &jetty_len));
    OK(urma_get_seg_ctx(b.seg, &seg, &seg_len));
    memcpy(&follows, rjetty + 1, sizeof follows);
    CHECK(rjetty->flag.bs.has_user_info && jetty_len == 84 + 4 + 80 * 4 && follows == jetty_len - 52);
    CHECK(seg->attr.bs.has_user_info && seg_len == 1028);

    /* Whatever is done to one byte of a blob, its import gives an answer. */
    urma_log_set_level(URMA_VLOG_LEVEL_CRIT);
    for (int at = 48, refused = 0; at < 96; at++) {
        ((uint8_t *)rjetty)[at] ^= 0x80;
        urma_target_jetty_t *import = urma_import_jetty(a.ctx, rjetty, &token);
        refused += !import;
        CHECK(import ? !urma_unimport_jetty(import) : errno != 0);
        CHECK(at < 95 || refused >= 10);
        ((uint8_t *)rjetty)[at] ^= 0x80;
    }
    urma_log_set_level(URMA_VLOG_LEVEL_WARNING);
    bondp_rjetty_t cut = {.base = *rjetty};
    CHECK(!urma_import_jetty(a.ctx, &cut.base, &token) && errno == EINVAL);

    /* As UMQ does: the blob, in the struct that names the jetty which will use it. */
    bondp_rjetty_t whole = {.jetty = a.jetty};
    memcpy(&whole, rjetty, jetty_len);
    whole.base.flag.bs.has_drv_ext = 1;
    rig_t r = {.peer = urma_import_jetty(a.ctx, &whole.base, &token)};
    CHECK(r.peer && a.jetty->remote_jetty == r.peer);
    CHECK(r.remote = urma_import_seg(a.ctx, seg, &token, 0, reading_and_writing));
    urma_put_rjetty(rjetty);
    urma_put_seg_ctx(seg);

    words[1] = 77;
    urma_sge_t dst = word(0, r.remote), src = word(1, a.seg);
    bondp_jfs_wr_t wr = {write_wr(&r, &dst, &src), 2, 3};
    urma_jfs_wr_t *bad;
    wr.base.flag.bs.has_drv_ext = 1;
    CHECK(urma_post_jetty_send_wr(a.jetty, &wr.base, &bad) == URMA_EINVAL && bad == &wr.base);
    wr.dst_chip_id = 2;
    OK(urma_post_jetty_send_wr(a.jetty, &wr.base, &bad));
    urma_cr_t cr = record(&a);
    CHECK(words[0] == 77 && cr.local_id == a.jetty->jetty_id.id && cr.user_data && cr.user_data != (uintptr_t)a.jetty);
}

/* With one die down and no failover, only a WRITE that is steered to the other arrives. */
static void affinity(void)
{
    setenv("BOND_ENABLE_FAILOVER", "false", 1);
    end_t a = open_end(BONDP_BONDING_MODE_BALANCE, NULL, 0), b = open_end(BONDP_BONDING_MODE_BALANCE, NULL, 0);
    urma_jfs_cfg_t cfg = send_cfg(a.jfc, URMA_TM_RM);
    urma_jfs_t *jfs = urma_create_jfs(a.ctx, &cfg);
    urma_rjetty_t *rjetty;
    urma_seg_t *seg;
    OK(urma_get_rjetty(b.jetty, &rjetty, &(uint32_t){0}));
    OK(urma_get_seg_ctx(b.seg, &seg, &(uint32_t){0}));
    urma_target_jetty_t *peer = urma_import_jetty(a.ctx, rjetty, &token);
    urma_target_seg_t *remote = urma_import_seg(a.ctx, seg, &token, 0, reading_and_writing);
    CHECK(jfs && peer && remote);
    OK(soft_urma_set_faults("port_down=0@udma0"));
    urma_jfs_wr_flag_t flag = {.bs.complete_enable = 1};
    uintptr_t to = (uintptr_t)&words[0], from = (uintptr_t)&words[1];
    CHECK(urma_write_affinity(jfs, peer, remote, a.seg, to, from, 8, flag, 0, 0, 2) == URMA_EINVAL);
    for (words[1] = 1; words[1] < 20; words[1]++) {
        OK(urma_write_affinity(jfs, peer, remote, a.seg, to, from, 8, flag, words[1], 2, 2));
        CHECK(record(&a).user_ctx == words[1] && words[0] == words[1]);
    }
}

/* libtpsa answers before urma_init, and its EIDs are those of the devices. */
static void paths(void)
{
    uvs_eid_t here, there;
    uvs_path_set_t set;
    char name[URMA_MAX_NAME];
    CHECK(!urma_str_to_eid("127.0.0.1", (urma_eid_t *)&here) && !urma_str_to_eid("127.0.0.2", (urma_eid_t *)&there));
    CHECK(!uvs_get_device_name_by_eid(&here, name, sizeof name) && strcmp(name, "bonding_dev_0") == 0);
    CHECK(uvs_get_device_name_by_eid(&here, name, 4) == -EINVAL);
    CHECK(uvs_get_path_set(&here, &(uvs_eid_t){{0}}, UVS_RTP, false, &set) == -EINVAL);
    CHECK(uvs_get_path_set(&here, &there, 3, false, &set) == -EINVAL && uvs_delete_agg_dev(&here) == -EPERM);
    CHECK(!uvs_get_path_set(&here, &there, UVS_CTP, true, &set) && set.path_count == 2);
    CHECK(set.paths[1].src_port.chip_id == 2 && set.paths[1].src_port.port_idx == 255);

    CHECK(!uvs_get_path_set(&here, &there, UVS_RTP, false, &set) && set.path_count == 4 && set.chip_count == 2);
    CHECK(set.src_node.node_id != set.dst_node.node_id);
    urma_topo_map_t *map = malloc(sizeof *map);
    CHECK(!uvs_get_topo_info(map) && map->node_num == 1 && map->topo_infos[0].is_current);
    for (uint32_t i = 0; i < set.path_count; i++) {
        uvs_path_t *path = &set.paths[i];
        CHECK(!uvs_get_device_name_by_eid(&path->src_eid, name, sizeof name) && name[4] - '0' == path->src_port.chip_id - 1);
        CHECK(uvs_get_device_name_by_eid(&path->dst_eid, name, sizeof name) == -ENODEV);
        struct urma_topo_ue *die = &map->topo_infos[0].agg_devs[0].ues[path->src_port.chip_id - 1];
        CHECK(memcmp(die->port_eid[path->src_port.port_idx], &path->src_eid, EID_LEN) == 0);
    }
    free(map);
}

MAIN(CASE(controls), CASE(blobs), CASE(affinity), CASE(paths))
