/* Portable code arms a JFC, polls it, and only then waits. It takes an event without a record in
 * its stride, and acknowledges each event once (JFC-8 to JFC-14). */
#include "rig.h"

/* Node 1 posts a receive, and node 0 has the record of its SEND. Says whether this is node 1. */
static bool message_has_come(void)
{
    if (rank == 1)
        receive(mem, LEN);
    barrier();
    if (rank == 0) {
        post(SEND, mem, LEN);
        complete(1);
    }
    barrier();
    return rank == 1;
}

static bool polled(void)
{
    urma_cr_t cr;
    return urma_poll_jfc(me.recv_jfc, 1, &cr) == 1;
}

/* Waits, and acknowledges the event so many times. */
static bool woken(int milliseconds, uint32_t acknowledged)
{
    urma_jfc_t *jfc;
    if (urma_wait_jfc(me.jfce, 1, milliseconds, &jfc) != 1)
        return false;
    if (acknowledged)
        urma_ack_jfc(&jfc, &acknowledged, 1);
    return true;
}

static void arm(void)
{
    OK(urma_rearm_jfc(me.recv_jfc, false));
}

static void await_record(void)
{
    for (arm(); !polled(); arm())
        EXPECT(woken(30000, 1));
}

/* The record came before the rearm, and may never raise an event. */
PROGRAM(wait_after_a_late_rearm)
{
    if (!message_has_come())
        return;
    if (bug) {
        arm();
        EXPECT(woken(100, 1));
        arrival();
    } else {
        await_record();
    }
}

/* The loop polls, arms and waits, and a record slips in between the first two steps. */
PROGRAM(no_poll_between_rearm_and_wait)
{
    EXPECT(!polled());
    if (!message_has_come())
        return;
    arm();
    if (!bug && polled())
        return;
    EXPECT(woken(bug ? 100 : 30000, 1));
    await_record();
}

/* A new JFC may be armed from the start, so the event here may belong to a record that is gone. */
PROGRAM(event_taken_for_a_record, .once = true)
{
    if (message_has_come()) {
        arrival();
        arm();
        if (woken(1, 1))
            EXPECT(polled() || !bug);
    }
}

static void take_one_event(uint32_t acknowledged)
{
    if (rank == 1)
        arm();
    if (message_has_come()) {
        EXPECT(woken(30000, acknowledged));
        arrival();
    }
}

/* Deleting the JFC then blocks for ever. */
PROGRAM(event_never_acknowledged, .once = true)
{
    take_one_event(bug ? 0 : 1);
}

/* It is events that are counted, and not the records that were polled after them. */
PROGRAM(event_acknowledged_too_often, .once = true)
{
    take_one_event(bug ? 2 : 1);
}
