/* Has one process wait for others after a fork. */
#ifndef GATE_H
#define GATE_H

#include "support.h"

#include <unistd.h>

/* A gate stays shut until every process that holds its key has closed it or ended. */
struct gate {
    int lock, key;
};

static inline struct gate shut_gate(void)
{
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    return (struct gate){ends[0], ends[1]};
}

static inline void wait_at(struct gate gate)
{
    close(gate.key);
    CHECK_EQ(read(gate.lock, &(char){0}, 1), 0);
}

#endif
