/* Four threads that start at the same moment, and share no lock. */
#ifndef CREW_H
#define CREW_H

enum { THREADS = 4 };

/* Calls `work` on each thread, numbered from 0, and returns when all have ended. */
void run_crew(void (*work)(int thread));

#endif
