/* A failure is a status for programs and one message for people. */
#ifndef BR_CORE_ERROR_H
#define BR_CORE_ERROR_H

#include <bitroof/status.h>

/* The command's own status, for Ctrl-C. No public call returns it. */
#define BR_INTERRUPTED ((bitroof_status)127)

typedef struct br_error {
    char message[768];
} br_error;

__attribute__((cold, format(printf, 2, 3))) void br_error_set(br_error *error, const char *format,
                                                              ...);

/* Puts "<prefix>: " before the message, for a caller that knows the file or the flag. */
__attribute__((format(printf, 2, 3))) void br_error_prefix(br_error *error, const char *format,
                                                           ...);

/* Each sets the message and yields the status. They are macros so that static analysis sees it. */
#define br_fail(error, status, ...) (br_error_set(error, __VA_ARGS__), status)
#define br_invalid(error, ...) br_fail(error, BITROOF_INVALID_ARGUMENT, __VA_ARGS__)
#define br_no_memory(error) br_fail(error, BITROOF_OUT_OF_MEMORY, "out of memory")

/* Returns early on failure. Only for functions that hold nothing that needs releasing. */
#define BR_TRY(call)                                                                               \
    do {                                                                                           \
        const bitroof_status try_status = (call);                                                  \
        if (try_status != BITROOF_OK)                                                              \
            return try_status;                                                                     \
    } while (0)

#endif
