#include "fuzz.h"

#include "embeddings/trace.h"

#include <string.h>

static void require_safe_to_replay(const br_trace *trace, const br_error *error)
{
    const br_tbe_request *request = &trace->request;
    int64_t bag = 0, position = 0;
    for (int64_t feature = 0; feature < request->features; feature++) {
        bag += br_feature_bags(request, feature);
        for (; position < br_id_at(&request->offsets, bag); position++) {
            const int64_t index = br_id_at(&request->indices, position);
            require(index >= -1 && index < trace->Es[feature], error);
        }
    }
    require(bag == request->offsets.count - 1 && position == request->indices.count, error);
}

/* A checksum of 0 is not checked, so changes to a member then reach its reader. */
static const char *as_file_without_checksums(const uint8_t *data, size_t size)
{
    enum { CHECKSUM = 16, CHECKSUM_BYTES = 4 };
    uint8_t *copy = malloc(size + 1);
    memcpy(copy, data, size);
    for (size_t i = 0; i + CHECKSUM + CHECKSUM_BYTES <= size; i++)
        if (memcmp(copy + i, "PK\1\2", 4) == 0)
            memset(copy + i + CHECKSUM, 0, CHECKSUM_BYTES);
    const char *path = as_file("input.pt", copy, size);
    free(copy);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file_without_checksums(data, size);
    const br_tbe_options sources[] = {{.trace_path = path},
                                      {.trace_path = path, .tables = "1,0", .max_rows = 5}};
    for (int i = 0; i < BR_COUNT(sources); i++) {
        br_error error = {""};
        br_trace trace;
        if (succeeds(br_load_trace(&sources[i], i == 0, &trace, &error), &error))
            require_safe_to_replay(&trace, &error);
        br_free_trace(&trace);
    }
    return 0;
}
