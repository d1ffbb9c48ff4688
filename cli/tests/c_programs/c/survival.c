/* Processes that run out of descriptors or memory, or that fork. */
#include "rig.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Fills the send queue, to a target that it may never have met. */
static void write_to(const rig_t *from, const rig_t *to)
{
    static urma_cr_t crs[DEPTH];
    urma_sge_t dst = word(0, to->remote), src = word(1, from->local);
    urma_jfs_wr_t wr = write_wr(to, &dst, &src), *bad;
    for (int i = 0; i < DEPTH; i++)
        OK(urma_post_jetty_send_wr(from->jetty, &wr, &bad));
    complete(from, DEPTH, crs);
}

/* The other's jetty and segment, as imports of `own`. */
static rig_t seen_from(const rig_t *own, const rig_t *other)
{
    rig_t seen = {0};
    urma_token_t token = {TOKEN};
    urma_rjetty_t remote = {.jetty_id = other->jetty->jetty_id, .trans_mode = URMA_TM_RM, .type = URMA_JETTY,
                            .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT, .tp_type = URMA_CTP};
    CHECK(seen.peer = urma_import_jetty(own->ctx, &remote, &token));
    CHECK(seen.remote = urma_import_seg(own->ctx, &other->local->seg, &token, 0, (urma_import_seg_flag_t){0}));
    return seen;
}

static void limit(int resource, rlim_t value)
{
    struct rlimit both;
    CHECK(!getrlimit(resource, &both));
    both.rlim_cur = value < both.rlim_max ? value : both.rlim_max;
    CHECK(!setrlimit(resource, &both));
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) != -1;
    return count;
}

/* Runs out at each descriptor that a context takes, in turn. */
static void no_descriptors(void)
{
    rig_t a = rig_open(URMA_TM_RM), b = rig_add(URMA_TM_RM), b_from_a = seen_from(&a, &b);
    limit(RLIMIT_NOFILE, 256);
    int last = -1;
    for (int fd; (fd = dup(0)) >= 0;)
        last = fd;
    int full = open_descriptors();
    CHECK(!urma_create_jfce(a.ctx) && errno == ENOMEM);
    CHECK(!urma_create_jfr(a.ctx, &(urma_jfr_cfg_t){.id = 1000, .depth = 1, .trans_mode = URMA_TM_RM, .jfc = a.jfc}));
    urma_context_t *third;
    int spare = 0;
    while (!(third = urma_create_context(a.ctx->dev, 0))) {
        CHECK(errno == ENOMEM && open_descriptors() == full - spare);
        write_to(&a, &b_from_a);
        CHECK(!close(last--) && ++spare < 20);
    }
    OK(urma_delete_context(third));
    CHECK(spare > 0 && open_descriptors() == full - spare);
}

static pthread_barrier_t exhausted;

/* Its first calls need thread-local state, and compete for the context's lock. */
static void *call_when_exhausted(void *jfc)
{
    pthread_barrier_wait(&exhausted);
    for (int i = 0; i < 2000; i++)
        OK(urma_rearm_jfc(jfc, false));
    return NULL;
}

static void no_memory(void)
{
    rig_t a = rig_open(URMA_TM_RM), b = rig_add(URMA_TM_RM), b_from_a = seen_from(&a, &b);
    pthread_t newcomers[2];
    pthread_attr_t small;
    CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 200 << 10));
    CHECK(!pthread_barrier_init(&exhausted, NULL, 3));
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_create(&newcomers[i], &small, call_when_exhausted, b.jfc));
    urma_jfc_cfg_t deep = {.depth = 65536};
    limit(RLIMIT_DATA, 256 << 20);
    for (int count = 0; urma_create_jfc(a.ctx, &deep);)
        CHECK(++count < 1000);
    CHECK(errno == ENOMEM);

    /* The program takes the rest, down to the last byte. */
    void **hoard = NULL;
    for (size_t size = 1 << 20; size >= sizeof hoard; size = size > 2048 ? size / 2 : size - 8)
        for (void **block; (block = malloc(size)); hoard = block)
            *block = hoard;
    CHECK(!urma_create_context(a.ctx->dev, 0) && errno == ENOMEM);
    pthread_barrier_wait(&exhausted);
    write_to(&a, &b_from_a);
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_join(newcomers[i], NULL));

    limit(RLIMIT_DATA, RLIM_INFINITY);
    rig_t c = rig_add(URMA_TM_RM);
    write_to(&c, &c);
}

static void succeeds(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void forked(void)
{
    rig_t parent = rig_open(URMA_TM_RM);
    write_to(&parent, &parent);
    pid_t child = fork();
    if (!child) {
        rig_t own = rig_add(URMA_TM_RM), parent_from_own = seen_from(&own, &parent);
        urma_modify_jetty(parent.jetty, &(urma_jetty_attr_t){.mask = JETTY_STATE, .state = URMA_JETTY_STATE_ERROR});
        urma_delete_jetty(parent.jetty);
        urma_delete_jfce(parent.jfce);
        urma_unregister_seg(parent.local);
        urma_delete_context(parent.ctx);
        words[1] = 42;
        write_to(&own, &parent_from_own);
        urma_uninit();
        exit(0);
    }
    succeeds(child);
    CHECK(words[0] == 42);
    write_to(&parent, &parent);
    rig_close(parent);
}

static atomic_bool stop;

static void *open_and_delete(void *device)
{
    while (!stop)
        OK(urma_delete_context(urma_create_context(device, 0)));
    return NULL;
}

/* The other threads are nearly always inside the library, with its locks. */
static void forked_among_threads(void)
{
    pthread_t threads[2];
    OK(urma_init(NULL));
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_create(&threads[i], NULL, open_and_delete, urma_get_device_by_name("soft0")));
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (!child) {
            alarm(100);
            rig_t own = rig_add(URMA_TM_RM);
            write_to(&own, &own);
            exit(0);
        }
        succeeds(child);
    }
    stop = true;
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

static void daemonised(void)
{
    rig_t old = rig_open(URMA_TM_RM);
    pid_t child = fork();
    if (child)
        return succeeds(child);
    CHECK(setsid() > 0 && urma_poll_jfc(old.jfc, 1, &(urma_cr_t){0}) < 0);
    rig_t own = rig_add(URMA_TM_RM);
    write_to(&own, &own);
}

static void to_stdout(int level, char *line)
{
    printf("%d %s", level, line);
}

static void outlives_the_run(void)
{
    OK(urma_register_log_func(to_stdout));
    rig_t old = rig_open(URMA_TM_RM);
    CHECK(!daemon(1, 1));
    alarm(60);
    while (!access(getenv("SOFT_URMA_RUN_DIR"), F_OK))
        usleep(10000);
    CHECK(urma_poll_jfc(old.jfc, 1, &(urma_cr_t){0}) < 0);
    rig_t own = rig_add(URMA_TM_RM);
    write_to(&own, &own);
    puts("served");
}

MAIN(CASE(no_descriptors), CASE(no_memory), CASE(forked), CASE(forked_among_threads), CASE(daemonised),
     CASE(outlives_the_run))
