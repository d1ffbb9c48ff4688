/* What launch.c gives to rig.c. */
#pragma once
#include "rig.h"

#include <pthread.h>

/* Memory that all nodes see, in whichever process they are. */
typedef struct {
    pthread_barrier_t barrier;
    urma_jetty_id_t jetty[NODES];
    urma_seg_t seg[NODES], offer;
    uint64_t term[NODES];
} shared_t;

extern shared_t *shared;
extern options_t options;
