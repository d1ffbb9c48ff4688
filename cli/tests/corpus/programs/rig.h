/* What the programs of the corpus share.
 *
 *   corpus                          lists the programs, each with its number of nodes
 *   corpus NAME bug|twin 1|2        runs one, with its bug or without, in one process or in two
 *
 * Every node runs the program's body, on a thread and a context of its own. Node 1 is the usual
 * target. In two processes it has the second to itself. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <urma_api.h>

enum { PAGE = 4096, LEN = 1024, MEMORY = 128 * PAGE, DEPTH = 64, NODES = 3, TOKEN = 0x5eed };
/* A word of `mem` beyond all data. */
enum { FLAG = MEMORY - 8 };

typedef struct {
    int nodes;     /* 2 unless set. */
    bool once;     /* Otherwise the body runs 20 times, with `mem` zeroed before each. */
    bool bare;     /* The body calls open_node and close_node itself. */
    bool rc;       /* Nodes 0 and 1 are bound to each other, in place of RM. */
    bool um;       /* Likewise in place of RM. */
    bool ctp;      /* In place of RTP. */
    bool outorder; /* Send queues have outorder_comp. */
    bool wrong_priority;
} options_t;

typedef struct {
    urma_target_jetty_t *jetty;
    urma_target_seg_t *seg;
} peer_t;

typedef struct {
    urma_context_t *ctx;
    urma_jfce_t *jfce;
    urma_jfc_t *send_jfc, *recv_jfc;
    urma_jfr_t *jfr;
    urma_jetty_t *jetty;
    urma_target_seg_t *seg; /* Of `mem`. */
    peer_t peer[NODES];
} node_t;

extern bool bug;
extern _Thread_local int rank;
extern _Thread_local node_t me;
extern _Thread_local uint8_t *mem;
/* Contents for buffers, which differ from each other and from round to round. */
extern _Thread_local uint8_t A, B, C;

#define PROGRAM(name, ...) \
    static void name(void); \
    static options_t name##_options(void) { return (options_t){__VA_ARGS__}; } \
    __attribute__((constructor)) static void name##_add(void) { add_program(#name, name, name##_options); } \
    static void name(void)
void add_program(const char *name, void (*body)(void), options_t (*options)(void));

/* The twin takes the two steps in this order, and the bug in the other. */
#define BUG_SWAPS(first, second) do { if (bug) { second; first; } else { first; second; } } while (0)

/* A program ends with status 3 on wrong data, and with 4 if a call or a request fails. */
#define EXPECT(right) ((right) ? (void)0 : fail(3, "wrong data", __FILE__, __LINE__, #right))
#define MUST(ok) ((ok) ? (void)0 : fail(4, "failed", __FILE__, __LINE__, #ok))
#define OK(call) MUST((call) == URMA_SUCCESS)
_Noreturn void fail(int status, const char *what, const char *file, int line, const char *text);

/* ---- Objects ---- */

void open_node(void);
void close_node(void);
urma_jfs_cfg_t send_cfg(urma_jfc_t *jfc);
urma_jfr_cfg_t recv_cfg(urma_jfc_t *jfc);
urma_jetty_t *new_jetty(urma_jfs_cfg_t cfg);
urma_seg_cfg_t seg_cfg(void *start, size_t len);
urma_target_seg_t *enrol(void *start, size_t len);
urma_rjetty_t rjetty_of(int node);
urma_target_jetty_t *import_jetty(urma_rjetty_t remote);
urma_target_seg_t *import_seg(urma_seg_t remote);
/* All nodes call this. Node 1 gives a segment, and the others get their import of it. */
urma_target_seg_t *share(urma_target_seg_t *seg);
uint8_t *map(size_t len);

/* ---- Requests ---- */

#define WRITE URMA_OPC_WRITE
#define WRITE_IMM URMA_OPC_WRITE_IMM
#define WRITE_NOTIFY URMA_OPC_WRITE_NOTIFY
#define READ URMA_OPC_READ
#define SEND URMA_OPC_SEND
#define SEND_IMM URMA_OPC_SEND_IMM
#define FADD URMA_OPC_FADD
#define CAS URMA_OPC_CAS
/* Bits of urma_jfs_wr_flag_t. */
enum { RELAX = 1, STRONG = 2, COMP_ORDER = 1 << 2, FENCE = 1 << 3, INLINE = 1 << 6 };

typedef struct {
    urma_opcode_t op;
    void *buf; /* The local buffer. */
    uint32_t len;
    size_t at; /* The offset in the remote segment. */
    uint32_t flags;
    bool unsignalled;
    uint64_t id;    /* user_ctx */
    uint64_t value; /* The immediate, the addend, what CAS stores, or what WRITE_NOTIFY puts at FLAG. */
    uint64_t compare;
    void *tail; /* A second local buffer. */
    uint32_t tail_len;
    /* Unless set: this node's jetty and segment, and those of node 1 (for node 1, of node 0). */
    urma_jetty_t *jetty;
    urma_target_seg_t *seg, *remote;
    urma_target_jetty_t *target;
    const peer_t *to;
} request_t;

#define post(...) post_list({__VA_ARGS__})
/* Posts a chain of requests in one call. */
#define post_list(...) post_chain((request_t[]){__VA_ARGS__}, sizeof((request_t[]){__VA_ARGS__}) / sizeof(request_t))
void post_chain(const request_t *requests, size_t count);
/* The buffer's address is the user_ctx. */
void receive(void *buf, uint32_t len);
void receive_in(urma_target_seg_t *seg, void *buf, uint32_t len);

/* ---- Waiting ---- */

urma_cr_t next_record(urma_jfc_t *jfc);
/* Waits for so many send records, all successes, and gives the last one's user_ctx. */
uint64_t complete(int count);
/* Waits for a receive to succeed. */
urma_cr_t arrival(void);
#define BUFFER(cr) ((uint8_t *)(uintptr_t)(cr).user_ctx)
/* Spins until the word at this offset of `mem` is not zero. */
void await_word(size_t at);
/* These two do not go through URMA, as a program's TCP connection or MPI would not. */
void barrier(void);
uint64_t sum_over_nodes(uint64_t mine);

/* ---- Data ---- */

#define WORD(at) (*(uint64_t *)(mem + (at)))
void fill(void *buf, size_t len, uint8_t value);
bool holds(const void *buf, size_t len, uint8_t value);
