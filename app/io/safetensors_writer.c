#include "io/safetensors_writer.h"

#include "io/memory_stream.h"
#include "io/output_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LENGTH_BYTES = 8, ALIGNMENT_BYTES = 8 };

/* The widest elements come first, so that every tensor is aligned for readers that map the file. */
static int64_t place_tensors(br_tensor *tensors, int64_t count)
{
    int64_t end = 0;
    for (int bits = 8 * ALIGNMENT_BYTES; bits >= 8; bits /= 2) {
        for (br_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
            if (br_max(tensor->dtype->bits, 8) == bits) {
                tensor->offset = end;
                end = br_size_sum(end, tensor->bytes);
            }
        }
    }
    return end;
}

static bool print_entry(FILE *out, const br_tensor *tensor)
{
    json_t *name = json_string(tensor->name);
    const bool printed = json_dumpf(name, out, JSON_ENCODE_ANY) == 0;
    json_decref(name);
    fprintf(out, ":{\"dtype\":\"%s\",\"shape\":[", tensor->dtype->name);
    for (int axis = 0; axis < tensor->rank; axis++)
        fprintf(out, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
    fprintf(out, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", tensor->offset,
            tensor->offset + tensor->bytes);
    return printed;
}

/* One entry at a time, since a tree of them would take a kilobyte for each. NULL if memory ran out.
 */
static char *print_header(const br_tensor *tensors, int64_t count, const json_t *metadata)
{
    char *text = NULL;
    size_t size;
    FILE *out = br_open_memory_stream(&text, &size);
    if (!out)
        return NULL;
    const bool has_metadata = json_object_size(metadata) > 0;
    fputs(has_metadata ? "{\"" BR_METADATA_KEY "\":" : "{", out);
    bool complete = !has_metadata || json_dumpf(metadata, out, JSON_COMPACT) == 0;
    for (int64_t i = 0; i < count && complete; i++)
        complete = fputs(i || has_metadata ? "," : "", out) >= 0 && print_entry(out, &tensors[i]);
    complete = complete && fputs("}", out) >= 0 && !ferror(out);
    if (fclose(out) == 0 && complete)
        return text;
    free(text);
    return NULL;
}

static bitroof_status write_at(const br_output_file *file, int64_t offset, int64_t bytes,
                               const void *from, br_error *error)
{
    for (int64_t done = 0; done < bytes;) {
        const ssize_t put = pwrite(fileno(file->stream), (const char *)from + done,
                                   (size_t)(bytes - done), offset + done);
        if (put == 0 || (put < 0 && errno != EINTR))
            return br_cannot_write(file->path, put ? errno : ENOSPC, BITROOF_SYSTEM_ERROR, error);
        done += br_max(put, 0);
    }
    return BITROOF_OK;
}

static bitroof_status write_header(br_safetensors_writer *writer, const char *header,
                                   int64_t data_bytes, br_error *error)
{
    const br_output_file *file = &writer->file;
    const int64_t text_bytes = (int64_t)strlen(header);
    const int64_t padded_bytes = br_round_up(text_bytes, ALIGNMENT_BYTES);
    if (padded_bytes > BR_MAX_HEADER_BYTES)
        return br_invalid(error, "%s: its header would pass the limit of 100 MB", file->path);
    writer->data_start = LENGTH_BYTES + padded_bytes;
    /* Finds a full disk before the work. Any other failure means that nothing can be reserved. */
    if (fallocate(fileno(file->stream), 0, 0, writer->data_start + data_bytes) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return br_cannot_write(file->path, errno, BITROOF_SYSTEM_ERROR, error);
    uint8_t length[LENGTH_BYTES];
    for (int i = 0; i < LENGTH_BYTES; i++)
        length[i] = (uint8_t)(padded_bytes >> 8 * i);
    BR_TRY(write_at(file, 0, LENGTH_BYTES, length, error));
    BR_TRY(write_at(file, LENGTH_BYTES, text_bytes, header, error));
    return write_at(file, LENGTH_BYTES + text_bytes, padded_bytes - text_bytes, "        ", error);
}

bitroof_status br_begin_safetensors(br_safetensors_writer *writer, const char *path,
                                    br_tensor *tensors, int64_t count, const json_t *metadata,
                                    br_error *error)
{
    BR_TRY(br_open_replacement(&writer->file, path, error));
    if (lseek(fileno(writer->file.stream), 0, SEEK_CUR) < 0)
        return br_invalid(error, "cannot write %s: it is a pipe or a terminal; name a file", path);
    const int64_t data_bytes = place_tensors(tensors, count);
    if (data_bytes > INT64_MAX / 2)
        return br_cannot_write(path, EFBIG, BITROOF_INVALID_ARGUMENT, error);
    char *header = print_header(tensors, count, metadata);
    const bitroof_status status =
        header ? write_header(writer, header, data_bytes, error) : br_no_memory(error);
    free(header);
    return status;
}

bitroof_status br_write_tensor(const br_safetensors_writer *writer, const br_tensor *tensor,
                               int64_t offset, int64_t bytes, const void *from, br_error *error)
{
    return write_at(&writer->file, writer->data_start + tensor->offset + offset, bytes, from,
                    error);
}
