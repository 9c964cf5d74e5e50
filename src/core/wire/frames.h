/* The numbers of the wire format, for the C code and the P4 programs alike.
 * docs/internals/protocol.md describes them. */
#ifndef ASK_WIRE_FRAMES_H
#define ASK_WIRE_FRAMES_H

#define WIRE_MAGIC 0xA5C1
#define WIRE_VERSION 2
#define WIRE_SHAPE 0x01 /* The value type in the high four bits, and the number of columns. */

#define HEADER_SIZE 32
#define ROW_SLOTS 32
#define ROW_HEADER_SIZE 12
#define FULL_ROW_SIZE (ROW_HEADER_SIZE + 8 * ROW_SLOTS)
#define ACK_SIZE 8 /* A first seq, and a bit for it and each of the next 31. */
#define WINDOW_BITS 8
#define WINDOW_SIZE (1 << WINDOW_BITS)

/* The paper's layout. */
#define PAPER_SINGLES 16
#define PAPER_PAIRS 8
#define PAPER_CELL_BITS 32

/* Of a group's probe, which has no channel. */
#define INDEX_NONE 0xFFFFFFFF

/* From a sender. Types 3 and 6 are free. */
#define FRAME_ROWS 1
#define FRAME_FULL_ROW 2
#define FRAME_PROBE 4
/* To a sender. */
#define FRAME_ROWS_ACK 5
#define FRAME_PROBE_ACK 7
/* From the receiver to the switch, which answers with the same type. */
#define FRAME_ATTACH 8
#define FRAME_SEED 9 /* These four in the order in which a swap uses them. */
#define FRAME_SWAP 10
#define FRAME_READ 11
#define FRAME_CLEAR 12
#define FRAME_READ_VALUES 13 /* With full rows, where a read gives only the keys. */
/* This bit of a type is set if the frame bears a lease's token, and clear for a channel's. */
#define TYPE_LEASE_BIT 3

/* Of groups: two to a pool, two from one, and one that a device answers with the same type. */
#define FRAME_CHUNK 16
#define FRAME_QUERY 17
#define FRAME_RESULT 18
#define FRAME_MISSING 19
#define FRAME_REPLICA 20

#define LABEL_SIZE 12  /* What the frames of groups begin with. */
#define LABEL_SPARSE 1 /* The values are followed by their offsets. */
#define LABEL_WIDE 2   /* A leaf's partial result, in the wide form. */
#define LABEL_WANTED 4 /* The member wants the result, and not just word of it. */
#define LABEL_AGAIN 8  /* A result in answer to a query. */

/* A pool of words. Its frames all have one size, and their index is a cell's and then a pool's. */
#define CHUNK_WORDS 32
#define WORDS_FRAME_SIZE (HEADER_SIZE + LABEL_SIZE + 4 * CHUNK_WORDS)
#define WORDS_CELL_SHIFT 8
#define MEMBER_BITS 5
#define REPLICA_BITS 3 /* Of a member's number among those behind its port. */

#define FLAG_STAMPED 1   /* By a switch that holds the frame's generation. */
#define FLAG_UNCHECKED 2 /* Changed by a switch that cannot compute the checksum. */
#define FLAG_CONGESTED 4 /* A congestion mark on the way out, and its echo on the way back. */
#define FLAG_ABSORBED 8  /* An ACK that the switch made. */
#define FLAG_CROSSED 16  /* A probe's ACK: the probe arrived stamped. */
#define FLAG_RETURNED 32 /* Sent back by the controller that it was addressed to. */
#define FLAG_SEALED 128  /* Encrypted, and followed by a seal. */

#endif
