#include "core/group/echo.h"

#include <criterion/criterion.h>

Test(echo, ignores_an_answer_whose_address_is_of_no_kind) {
  uint8_t body[ECHO_SIZE] = {0};
  struct frame frame = {.header.type = FRAME_PROBE_ACK, .body = body, .body_size = sizeof body};
  ask_address address;
  store_be16(body + PROBE_SIZE, ADDRESS_IPV4);
  cr_expect(echo_parse(&address, &frame));
  store_be16(body + PROBE_SIZE, ADDRESS_IPV4 + 1);
  cr_expect(!echo_parse(&address, &frame));
}
