/* Keeps a forked child from holding the parent's descriptors and locks. */
#ifndef ASK_IO_SYSTEM_FORKS_H
#define ASK_IO_SYSTEM_FORKS_H

/* Before the first loop. Later calls do nothing. */
void prepare_for_forks(void);

#endif
