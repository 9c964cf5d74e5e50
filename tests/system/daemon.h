/* A real `ask switch`, from the program that ASK_COMMAND names, on a free port of loopback. */
#ifndef ASK_TESTS_SYSTEM_DAEMON_H
#define ASK_TESTS_SYSTEM_DAEMON_H

#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

struct daemon {
  pid_t pid;
  FILE *log;
  char address[64];
};

/* It ends with the calling thread at the latest. */
void daemon_start(struct daemon *daemon);
/* Asserts that it exits with 0. */
void daemon_stop(struct daemon *daemon);

size_t daemon_descriptors(const struct daemon *daemon);
size_t daemon_resident_kib(const struct daemon *daemon);

#endif
