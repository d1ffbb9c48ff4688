/* Threads that are cancelled, interrupted or short of stack, and a process that changes its user. */
#include "rig.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <urma_provider.h>

static rig_t r;
static urma_notifier_t *notifier;
static int cleaned;

static void clean(void *unused)
{
    (void)unused;
    cleaned++;
}

/* Gives the call's result, if it returns. */
static void *block(void *which)
{
    urma_jfc_t *jfc;
    intptr_t result = 0;
    pthread_cleanup_push(clean, NULL);
    switch ((intptr_t)which) {
    case 0: result = urma_wait_jfc(r.jfce, 1, -1, &jfc); break;
    case 1: result = r.ctx->ops->wait_jfc(r.jfce, 1, 100000, &jfc); break;
    case 2: result = urma_wait_notify(notifier, 1, &(urma_notify_t){0}, -1); break;
    case 3: result = urma_get_async_event(r.ctx, &(urma_async_event_t){0}); break;
    case 4: while (!urma_wait_jfc(r.jfce, 1, 1, &jfc)) continue;
    }
    pthread_cleanup_pop(0);
    return (void *)result;
}

static void write_once(void)
{
    urma_sge_t dst = word(0, r.remote), src = word(1, r.local);
    urma_jfs_wr_t wr = write_wr(&r, &dst, &src), *bad;
    OK(urma_post_jetty_send_wr(r.jetty, &wr, &bad));
}

/* A cancellation that is pending must not strike inside a call that does not block. */
static void *write_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    write_once();
    pthread_testcancel();
    return unused;
}

static void *joined(pthread_t thread)
{
    void *result;
    CHECK(!pthread_join(thread, &result));
    return result;
}

static void cancelled(void)
{
    pthread_t thread;
    r = rig_open(URMA_TM_RM);
    CHECK(notifier = urma_create_notifier(r.ctx));
    for (intptr_t round = 0; round < 10; round++) {
        CHECK(!pthread_create(&thread, NULL, block, (void *)(round / 2)));
        usleep(round % 2 * 30000);
        CHECK(!pthread_cancel(thread) && joined(thread) == PTHREAD_CANCELED && cleaned == round + 1);
    }
    CHECK(!pthread_create(&thread, NULL, write_while_cancelled, NULL) && joined(thread) == PTHREAD_CANCELED);
    complete(&r, 1, &(urma_cr_t){0});

    /* A wait that has gone to sleep still gets its event. */
    OK(urma_rearm_jfc(r.jfc, false));
    CHECK(!pthread_create(&thread, NULL, block, NULL));
    usleep(30000);
    write_once();
    CHECK(joined(thread) == (void *)1);
    urma_ack_jfc(&r.jfc, &(uint32_t){1}, 1);
    complete(&r, 1, &(urma_cr_t){0});
    OK(urma_delete_notifier(notifier));
    rig_close(r);
}

static void ignore(int signal)
{
    (void)signal;
}

static void interrupted(void)
{
    r = rig_open(URMA_TM_RM);
    CHECK(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    for (intptr_t which = 0; which <= 3; which += 3) {
        pthread_t thread;
        void *result;
        CHECK(!pthread_create(&thread, NULL, block, (void *)which));
        do {
            usleep(30000);
            pthread_kill(thread, SIGUSR1);
        } while (pthread_tryjoin_np(thread, &result));
        CHECK(result == (void *)(which ? URMA_FAIL : 0L));
    }
    rig_close(r);
}

static void *whole_life(void *unused)
{
    r = rig_open(URMA_TM_RC);
    write_once();
    complete(&r, 1, &(urma_cr_t){0});
    CHECK(urma_delete_jfc(r.jfc) != URMA_SUCCESS);
    rig_close(r);
    return unused;
}

static void small_stack(void)
{
    pthread_attr_t attr;
    pthread_t thread;
    size_t size = 24 * 1024, least = PTHREAD_STACK_MIN;
    CHECK(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, size > least ? size : least));
    CHECK(!pthread_create(&thread, &attr, whole_life, NULL) && !joined(thread));

    /* And a coroutine, with a page that faults below its stack. */
    ucontext_t home, coroutine;
    size_t page = getpagesize();
    char *stack = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(stack, page, PROT_NONE) && !getcontext(&coroutine));
    coroutine.uc_stack = (stack_t){.ss_sp = stack + page, .ss_size = size};
    coroutine.uc_link = &home;
    makecontext(&coroutine, (void (*)(void))whole_life, 1, NULL);
    CHECK(!swapcontext(&home, &coroutine));
}

/* Only root can change. The program that it then starts loads the libraries as the new user. */
static void another_user(void)
{
    whole_life(NULL);
    CHECK(getuid() != 0 || (!setgid(65534) && !setuid(65534)));
    whole_life(NULL);
    CHECK(system("cat /sys/class/ubcore/soft0/ubdev") == 0);
}

MAIN(CASE(cancelled), CASE(interrupted), CASE(small_stack), CASE(another_user))
