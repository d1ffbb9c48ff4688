/* Starts the nodes of one program, as threads of one process or of two. */
#include "launch.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { ROUNDS = 20, PATIENCE_S = 60, TCP_LATENCY_US = 200, MOST_PROGRAMS = 256 };

bool bug;
shared_t *shared;
options_t options;
_Thread_local int rank;
_Thread_local uint8_t A, B, C;

static struct program {
    const char *name;
    void (*body)(void);
    options_t (*options)(void);
} programs[MOST_PROGRAMS], *chosen;
static int program_count;
static pid_t second;

void add_program(const char *name, void (*body)(void), options_t (*options)(void))
{
    MUST(program_count < MOST_PROGRAMS);
    programs[program_count++] = (struct program){name, body, options};
}

void fail(int status, const char *what, const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: node %d: %s: %s\n", basename(file), line, rank, what, text);
    _exit(status);
}

static void meet(void)
{
    pthread_barrier_wait(&shared->barrier);
}

/* A message over TCP takes much longer than a request does, which is why such races go unseen. */
void barrier(void)
{
    meet();
    usleep(TCP_LATENCY_US);
}

uint64_t sum_over_nodes(uint64_t mine)
{
    uint64_t sum = 0;
    shared->term[rank] = mine;
    barrier();
    for (int node = 0; node < options.nodes; node++)
        sum += shared->term[node];
    meet();
    return sum;
}

static void *run_node(void *number)
{
    rank = (intptr_t)number;
    open_node();
    for (int round = 1; round <= (options.once ? 1 : ROUNDS); round++) {
        A = round;
        B = round + 64;
        C = round + 128;
        memset(mem, 0, MEMORY);
        meet();
        chosen->body();
        meet();
    }
    close_node();
    return NULL;
}

/* Runs the nodes whose bits are set. */
static void run_nodes(unsigned mask)
{
    pthread_t threads[NODES];
    OK(urma_init(NULL));
    for (intptr_t node = 0; node < options.nodes; node++)
        if (mask >> node & 1)
            MUST(!pthread_create(&threads[node], NULL, run_node, (void *)node));
    for (int node = 0; node < options.nodes; node++)
        if (mask >> node & 1)
            pthread_join(threads[node], NULL);
    OK(urma_uninit());
}

/* Otherwise the first process would wait in a barrier for a second one that has failed. */
static void *watch_second(void *unused)
{
    int status;
    MUST(waitpid(second, &status, 0) == second);
    if (status)
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return unused;
}

static void run_in_two_processes(void)
{
    MUST((second = fork()) >= 0);
    if (!second) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(PATIENCE_S);
        run_nodes(1 << 1);
        return;
    }
    pthread_t watcher;
    MUST(!pthread_create(&watcher, NULL, watch_second, NULL));
    run_nodes(~(1u << 1));
    pthread_join(watcher, NULL);
}

static options_t options_of(const struct program *program)
{
    options_t given = program->options();
    given.nodes = given.nodes ? given.nodes : 2;
    return given;
}

int main(int argc, char **argv)
{
    for (struct program *program = programs; program < programs + program_count; program++) {
        if (argc == 1)
            printf("%s %d\n", program->name, options_of(program).nodes);
        else if (argc == 4 && !strcmp(argv[1], program->name))
            chosen = program;
    }
    if (!chosen)
        return argc == 1 ? 0 : 2;
    bug = !strcmp(argv[2], "bug");
    options = options_of(chosen);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    alarm(PATIENCE_S);

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MUST(shared != MAP_FAILED);
    pthread_barrierattr_t attr;
    pthread_barrierattr_init(&attr);
    pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attr, options.nodes);

    if (options.bare)
        chosen->body();
    else if (!strcmp(argv[3], "2"))
        run_in_two_processes();
    else
        run_nodes(~0u);
    return 0;
}
