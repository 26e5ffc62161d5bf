#include "crew.h"

#include "support.h"

#include <pthread.h>

struct member {
    pthread_t id;
    int number;
    void (*work)(int thread);
    pthread_barrier_t *start;
};

static void *start_with_the_others(void *argument)
{
    const struct member *member = argument;
    pthread_barrier_wait(member->start);
    member->work(member->number);
    return NULL;
}

void run_crew(void (*work)(int thread))
{
    pthread_barrier_t start;
    struct member members[THREADS];
    CHECK_EQ(pthread_barrier_init(&start, NULL, THREADS), 0);
    for (int i = 0; i < THREADS; i++) {
        members[i] = (struct member){.number = i, .work = work, .start = &start};
        CHECK_EQ(pthread_create(&members[i].id, NULL, start_with_the_others, &members[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(members[i].id, NULL), 0);
    pthread_barrier_destroy(&start);
}
