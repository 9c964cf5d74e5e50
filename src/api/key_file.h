/* The shared secret, from a caller's bytes or from a file. */
#ifndef ASK_API_KEY_FILE_H
#define ASK_API_KEY_FILE_H

#include "io/sockets/cipher.h"

/* `source` names the bytes in an error. */
int secret_take(struct secret *secret, const void *bytes, size_t size, const char *source,
                struct failure *failure);
int key_file_read(struct secret *secret, const char *path, struct failure *failure);

#endif
