/* Compares sysfs with what the library reports, for each device, and prints the devices' names. */
#include "rig.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <unistd.h>

#include <soft_urma.h>
#include <urma_provider.h>

int urma_open_cdev(char *path);

/* A file's line, which `open` and `fopen` must agree on. */
static const char *line(const urma_device_t *dev, const char *format, ...)
{
    static char text[128];
    char path[256], again[128] = "";
    va_list list;
    va_start(list, format);
    int start = sprintf(path, "/sys/class/ubcore/%s/", dev->name);
    vsprintf(path + start, format, list);
    va_end(list);

    FILE *file = fopen(path, "r");
    int fd = open(path, O_RDONLY);
    CHECK(file && fgets(text, sizeof text, file) && read(fd, again, sizeof again - 1) > 0);
    CHECK(strcmp(text, again) == 0 && !fclose(file) && !close(fd));
    text[strcspn(text, "\n")] = 0;
    return text;
}

#define IS(value, ...) CHECK(strtoull(line(dev, __VA_ARGS__), NULL, 0) == (value))
#define CAP(name) IS(attr.dev_cap.name, #name)

static void compare(urma_device_t *dev)
{
    urma_device_attr_t attr;
    OK(urma_query_device(dev, &attr));
    CHECK(strcmp(line(dev, "ubdev"), dev->name) == 0 && strcmp(line(dev, "driver_name"), dev->ops->name) == 0);
    CAP(max_jfc); CAP(max_jetty); CAP(max_jfs_depth); CAP(max_jfr_sge); CAP(max_msg_size); CAP(max_write_size);
    CAP(max_cas_size); CAP(trans_mode); CAP(max_eid_cnt); CAP(page_size_cap);
    IS(attr.dev_cap.feature.value, "feature");
    IS(attr.dev_cap.max_jfs_inline_len, "max_jfs_inline_size");
    IS(attr.port_cnt, "port_count");
    for (int port = 0; port < attr.port_cnt; port++) {
        IS(attr.port_attr[port].state, "port%d/state", port);
        IS(attr.port_attr[port].active_mtu, "port%d/active_mtu", port);
    }
#ifdef URMA_MAX_PRIORITY_CNT
    for (int priority = 0; priority < URMA_MAX_PRIORITY_CNT; priority++)
        IS(attr.dev_cap.priority_info[priority].tp_type.value, "priority/priority%d/tp_type", priority);
#endif

    uint32_t count, from_node;
    urma_eid_info_t *eids = urma_get_eid_list(dev, &count), listed[16];
    int node = urma_open_cdev(dev->path);
    CHECK(urma_cmd_get_eid_list(node, 16, listed, &from_node) == 0 && from_node == count && !close(node));
    for (uint32_t i = 0; i < count; i++) {
        char text[URMA_EID_STR_LEN + 1];
        sprintf(text, EID_FMT, EID_ARGS(eids[i].eid));
        CHECK(strcmp(line(dev, "eids/eid%u", eids[i].eid_index), text) == 0);
        CHECK(memcmp(&listed[i].eid, &eids[i].eid, sizeof eids->eid) == 0);
        CHECK(urma_get_device_by_eid(eids[i].eid, URMA_TRANSPORT_UB) == dev);
    }
    line(dev, "eids/eid%u", attr.dev_cap.max_eid_cnt - 1);
    urma_free_eid_list(eids);
}

int main(void)
{
    /* Before the library has started. */
    struct dirent **entries;
    glob_t found;
    int count, scanned = scandir("/sys/class/ubcore", &entries, NULL, alphasort);
    CHECK(glob("/sys/class/ubcore/*/ubdev", 0, NULL, &found) == 0);

    OK(urma_init(NULL));
    urma_device_t **devices = urma_get_device_list(&count);
    CHECK(devices && scanned == count + 2 && found.gl_pathc == (size_t)count);
    for (int i = 0; i < count; i++) {
        compare(devices[i]);
        CHECK(urma_get_device_by_name(devices[i]->name) == devices[i]);
        printf("%s ", entries[i + 2]->d_name);
    }

    urma_device_t *dev = devices[0];
    urma_context_t *ctx = urma_create_context(dev, 0);
    CHECK(ctx && ctx->dev == dev);
    IS(URMA_PORT_ACTIVE, "port0/state");
    OK(soft_urma_set_faults("port_down=0"));
    IS(URMA_PORT_DOWN, "port0/state");
    compare(dev);
    OK(urma_delete_context(ctx));
    return urma_uninit();
}
