/* Makes a sound call of each function that a device may lack, and prints those that are refused. */
#include "rig.h"

#define TRY(function, ...) \
    if (abs((int)function(__VA_ARGS__)) == URMA_EINVAL) \
    puts(#function)

int main(void)
{
    rig_t r = rig_open(URMA_TM_RM);
    uint32_t count, uasid, bitmap;
    uint8_t mac[URMA_MAC_BYTES], attributes;
    urma_eid_t eid;
    urma_net_addr_info_t *addrs = urma_get_net_addr_list(r.ctx, &count);
    CHECK(addrs && count == 1);
    urma_net_addr_t addr = addrs[0].netaddr;
    urma_free_net_addr_list(addrs);
    TRY(urma_get_eid_by_ip, r.ctx, &addr, &eid);
    TRY(urma_get_ip_by_eid, r.ctx, &r.ctx->eid, &addr);
    TRY(urma_get_smac, r.ctx, mac);
    TRY(urma_get_dmac, r.ctx, &addr, mac);
    TRY(urma_get_uasid, &uasid);

    urma_context_aggr_mode_t mode = URMA_AGGR_MODE_STANDALONE;
    TRY(urma_set_context_opt, r.ctx, URMA_OPT_AGGR_MODE, &mode, sizeof mode);
    TRY(urma_user_ctl, r.ctx, &(urma_user_ctl_in_t){0}, &(urma_user_ctl_out_t){0});

    urma_get_tp_cfg_t query = {.flag.bs.rtp = 1, .trans_mode = URMA_TM_RM, .local_eid = r.ctx->eid,
                               .peer_eid = r.ctx->eid};
    urma_tp_info_t path;
    urma_tp_attr_value_t value = {0};
    OK(urma_get_tp_list(r.ctx, &query, &count, &path));
    TRY(urma_set_tp_attr, r.ctx, path.tp_handle, 1, 1, &value);
    TRY(urma_get_tp_attr, r.ctx, path.tp_handle, &attributes, &bitmap, &value);
    if (urma_get_tpn(r.jetty) < 0)
        puts("urma_get_tpn");
    TRY(urma_modify_tp, r.ctx, urma_get_tpn(r.jetty), &(urma_tp_cfg_t){.trans_mode = URMA_TM_RM},
        &(urma_tp_attr_t){0}, (urma_tp_attr_mask_t){.value = 0});
    rig_close(r);
}
