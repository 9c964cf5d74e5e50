#include "io/sockets/ring.h"

#include <errno.h>

/* Submits what is prepared, and collects the results by their index. */
static int complete(struct ring *ring, size_t count, int *results) {
  for (size_t done = 0; done < count;) {
    int status = io_uring_submit_and_wait(&ring->uring, 1);
    if (status < 0 && status != -EINTR)
      return -status;
    for (struct io_uring_cqe *cqe; io_uring_peek_cqe(&ring->uring, &cqe) == 0; done++) {
      results[cqe->user_data] = cqe->res;
      io_uring_cqe_seen(&ring->uring, cqe);
    }
  }
  return 0;
}

int ring_use_uring(struct ring *ring) {
  struct io_uring_params params = {0};
  int error = -io_uring_queue_init_params(RING_BATCH, &ring->uring, &params);
  if (error)
    return error;
  ring->is_uring = true;
  /* A filter may allow setting up a ring and forbid entering it. Before Linux 5.12, which brought
   * native workers, it refuses messages that have control data. */
  struct io_uring_sqe *sqe = io_uring_get_sqe(&ring->uring);
  io_uring_prep_nop(sqe);
  sqe->user_data = 0;
  error = params.features & IORING_FEAT_NATIVE_WORKERS ? complete(ring, 1, &(int){0}) : ENOSYS;
  if (error)
    ring_free(ring);
  return error;
}

void ring_free(struct ring *ring) {
  if (ring->is_uring)
    io_uring_queue_exit(&ring->uring);
  ring->is_uring = false;
}

static void transfer_by_uring(struct ring *ring, int fd, struct mmsghdr *messages, size_t count,
                              int *results, bool sending) {
  for (size_t i = 0; i < count; i++) {
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring->uring);
    if (sending)
      io_uring_prep_sendmsg(sqe, fd, &messages[i].msg_hdr, MSG_DONTWAIT);
    else
      io_uring_prep_recvmsg(sqe, fd, &messages[i].msg_hdr, MSG_DONTWAIT);
    sqe->user_data = i;
    results[i] = -EAGAIN;
  }
  /* Entries left in a ring that failed would point at buffers that have moved on. */
  if (complete(ring, count, results))
    ring_free(ring);
}

void ring_send(struct ring *ring, int fd, struct mmsghdr *messages, size_t count, int *results) {
  if (ring->is_uring) {
    transfer_by_uring(ring, fd, messages, count, results, true);
    return;
  }
  for (size_t done = 0; done < count;) {
    int sent = sendmmsg(fd, messages + done, (unsigned)(count - done), MSG_DONTWAIT);
    if (sent <= 0)
      results[done++] = -errno;
    for (; sent > 0; sent--, done++)
      results[done] = (int)messages[done].msg_len;
  }
}

void ring_receive(struct ring *ring, int fd, struct mmsghdr *messages, size_t count, int *results) {
  if (ring->is_uring) {
    transfer_by_uring(ring, fd, messages, count, results, false);
    return;
  }
  int received = recvmmsg(fd, messages, (unsigned)count, MSG_DONTWAIT, NULL);
  for (int i = 0; i < (int)count; i++)
    results[i] = i < received ? (int)messages[i].msg_len : -EAGAIN;
}
