#include "io/text.h"

#include "io/claims.h"
#include "private.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct bytes {
    char *data; /* followed by a zero */
    size_t size;
} bytes;

static bitroof_status read_stream(FILE *file, bytes *content, br_error *error)
{
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        char *grown = realloc(content->data, capacity + 2);
        if (!grown)
            return br_no_memory(error);
        content->data = grown;
        content->size += fread(grown + content->size, 1, capacity + 1 - content->size, file);
        grown[content->size] = '\0';
        if (ferror(file))
            return br_invalid(error, "cannot read it: %s", strerror(errno));
        if (content->size > BR_MAX_TEXT_BYTES &&
            !br_starts_like(&br_result_output, grown, content->size))
            return br_invalid(error, "is larger than the limit of 64 MiB for a text file");
        if (feof(file))
            return BITROOF_OK;
    }
}

static bool starts_with(const bytes *content, const char *prefix, size_t size)
{
    return content->size >= size && memcmp(content->data, prefix, size) == 0;
}

static bool is_utf8(const bytes *content)
{
    uint32_t character;
    for (size_t at = 0, length; at < content->size; at += length)
        if (!(length = (size_t)br_decode_utf8(content->data + at, &character)))
            return false;
    return true;
}

/* NULL for UTF-8. Without a mark, UTF-16 shows in the zero half of its first character. */
static const char *encoding_of(const bytes *content)
{
    if (starts_with(content, "\xFF\xFE\0\0", 4) || starts_with(content, "\0\0\xFE\xFF", 4))
        return "UTF-32";
    if (starts_with(content, "\xFF\xFE", 2) || starts_with(content, "\xFE\xFF", 2))
        return "UTF-16";
    if (content->size >= 2 && !content->data[0] != !content->data[1])
        return content->data[0] ? "UTF-16LE" : "UTF-16BE";
    return is_utf8(content) ? NULL : "WINDOWS-1252";
}

static bitroof_status convert(bytes *content, const char *encoding, br_error *error)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return br_invalid(error, "is %s, which this system cannot decode; save it as UTF-8",
                          encoding);
    size_t in_left = content->size, out_left = 3 * content->size;
    char *converted = malloc(out_left + 1), *in = content->data, *out = converted;
    const bool failed =
        !converted || iconv(converter, &in, &in_left, &out, &out_left) == (size_t)-1;
    iconv_close(converter);
    free(content->data);
    *content = (bytes){converted, (size_t)(out - converted)};
    if (!converted)
        return br_no_memory(error);
    *out = '\0';
    return failed ? br_invalid(error, "is not text, or is cut short inside a character")
                  : BITROOF_OK;
}

static bitroof_status normalize(bytes *content, br_error *error)
{
    if (starts_with(content, "PK\3\4", 4))
        return br_invalid(error, "is a zip archive or an .xlsx workbook; save it as text");
    const char *encoding = encoding_of(content);
    if (encoding)
        BR_TRY(convert(content, encoding, error));
    while (starts_with(content, "\xEF\xBB\xBF", 3))
        memmove(content->data, content->data + 3, (content->size -= 3) + 1);
    if (content->size > 0 && content->data[content->size - 1] == '\x1A') /* DOS's end mark */
        content->data[--content->size] = '\0';
    if (strlen(content->data) != content->size)
        return br_invalid(error, "is not text: it holds a zero byte");
    const char *start = content->data + strspn(content->data, " \t\r\n");
    if (!*start)
        return br_invalid(error, "is empty");
    if (strncmp(start, "version https://git-lfs", 23) == 0)
        return br_invalid(error, "is a Git LFS stub; fetch the file with `git lfs pull`");
    if (strncasecmp(start, "<!doctype html", 14) == 0 || strncasecmp(start, "<html", 5) == 0)
        return br_invalid(error, "is a web page; download the raw file");
    return BITROOF_OK;
}

bitroof_status br_load_text(const char *path, char **text, br_error *error)
{
    *text = NULL;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return errno == ENOMEM ? br_no_memory(error)
                               : br_invalid(error, "cannot open it: %s", strerror(errno));
    bytes content = {0};
    bitroof_status status = read_stream(file, &content, error);
    fclose(file);
    if (status == BITROOF_OK)
        status = normalize(&content, error);
    if (status == BITROOF_OK)
        *text = content.data;
    else
        free(content.data);
    return status;
}

bitroof_status br_read_text(const char *path, char **text, br_error *error)
{
    *text = NULL;
    BR_TRY(br_check_input(path, error));
    BR_TRY(br_load_text(path, text, error));
    br_inputs_digest = br_digest_text(br_inputs_digest, *text);
    return BITROOF_OK;
}
