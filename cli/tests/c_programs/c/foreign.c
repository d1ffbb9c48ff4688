/* Built for B081, whose import flags lie where the other ABIs have the TP type. */
#include "rig.h"

int main(void)
{
    OK(urma_init(NULL));
    urma_context_t *ctx = urma_create_context(urma_get_device_by_name("soft0"), 0);
    urma_rjetty_t remote = {.trans_mode = URMA_TM_RM, .type = URMA_JETTY, .flag.bs.order_type = URMA_OI};
    CHECK(ctx && !urma_import_jetty(ctx, &remote, NULL));
    OK(urma_delete_context(ctx));
    return urma_uninit();
}
