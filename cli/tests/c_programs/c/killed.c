/* Opens the device and dies, as a server that is killed does. */
#include "rig.h"

#include <signal.h>

int main(void)
{
    rig_open(URMA_TM_RM);
    raise(SIGKILL);
}
