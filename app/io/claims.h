/* The files that a command will write, and a digest of those that it has read. Outputs are claimed
 * first, and every reader asks here, so no input is replaced, whichever way it was named. */
#ifndef BR_IO_CLAIMS_H
#define BR_IO_CLAIMS_H

#include "private.h"

#include <stddef.h>
#include <stdint.h>

/* Fails if another flag has claimed the same file. `flag` must last. */
bitroof_status br_claim_path(const char *flag, const char *path, br_error *error);

/* Fails if the file has been claimed. The message does not repeat the path. */
bitroof_status br_check_input(const char *path, br_error *error);

/* Tells different content apart, though not against an adversary. */
uint64_t br_digest_bytes(uint64_t digest, const void *bytes, size_t size);
uint64_t br_digest_text(uint64_t digest, const char *text);

/* Of the text files and traces that have been read so far. It starts at 0. */
extern uint64_t br_inputs_digest;

#endif
