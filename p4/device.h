/* What the P4 programs and their controller agree on. docs/guides/p4.md describes it. */
#ifndef ASK_P4_DEVICE_H
#define ASK_P4_DEVICE_H

/* Rises with every change that a controller could notice. */
#define PROGRAM_VERSION 3

#define TARGET_BMV2 1
#define TARGET_TOFINO1 2
#define TARGET_TOFINO2 3

/* Each pipe has these. Two copies of 2^13 cells are what fits four arrays into a Tofino stage. */
#define CELL_INDEX_BITS 13
#define DEVICE_CELLS (1 << CELL_INDEX_BITS)
#define SMALLEST_REGION_BITS 8
#define SMALLEST_REGION (1 << SMALLEST_REGION_BITS)
#define TOKEN_INDEX_BITS 8
#define DEVICE_CHANNELS (1 << TOKEN_INDEX_BITS)
#define DEVICE_LEASES 128
/* The lease whose token, in pipe 0, says that the device has a controller. */
#define OWNER_INDEX DEVICE_LEASES

/* A token's low byte is a note of the pipe and the region, so that checking the token vouches for
 * them too. A region is named by its middle, in half of the smallest region; 0 is none. */
#define REGION_BITS (CELL_INDEX_BITS - SMALLEST_REGION_BITS + 1)
#define PIPE_BITS 2
#define MOST_PIPES (1 << PIPE_BITS)

/* The program for groups has these, all in pipe 0. A pool's token lies where a channel's would. */
#define POOL_BITS 5
#define DEVICE_POOLS (1 << POOL_BITS)
#define POOL_CELL_BITS 9
#define POOL_CELLS (1 << POOL_CELL_BITS)

/* From the controller, each with a full row for a body. The device answers with the same type. */
#define FRAME_DESCRIBE 0x80 /* The same in every version. */
#define FRAME_EXCHANGE_CHANNEL 0x81
#define FRAME_RESET_WINDOW 0x82
#define FRAME_BLANK_POOL 0x83
#define FRAME_EXCHANGE_LEASE 0x89
#define FRAME_BLANK 0x8A

/* The slots whose values answer FRAME_DESCRIBE. */
#define DESCRIBE_VERSION 0
#define DESCRIBE_TARGET 1
#define DESCRIBE_PIPES 2
#define DESCRIBE_MAY_CONTROL 3
#define DESCRIBE_LAYOUT 4
#define DESCRIBE_CELLS 5
#define DESCRIBE_CHANNELS 6
#define DESCRIBE_LEASES 7
/* A byte each for singles, pairs, quads and the bits of a value. */
#define DEVICE_LAYOUT (PAPER_SINGLES << 24 | PAPER_PAIRS << 16 | PAPER_CELL_BITS)
/* This one says that the device runs the program for groups, which gives its pools for channels. */
#define POOLS_LAYOUT (CHUNK_WORDS << 24 | 32)

#endif
