#include "io/text.h"

#include "io/claims.h"
#include "io/folder.h"

#include <errno.h>

#define UTF8_MARK "\xEF\xBB\xBF"

/* The file may be a pipe without an end, so the limit is checked on the way. */
static bitroof_status read_bytes(const char *path, GString *content, br_error *error)
{
    g_autoptr(FILE) file = fopen(path, "rbe");
    if (!file)
        return br_invalid(error, "cannot open it: %s", strerror(errno));
    while (!feof(file)) {
        char chunk[1 << 16];
        g_string_append_len(content, chunk, (gssize)fread(chunk, 1, sizeof chunk, file));
        if (ferror(file))
            return br_invalid(error, "cannot read it: %s", strerror(errno));
        if (content->len > BR_MAX_TEXT_BYTES &&
            !br_starts_like(&br_result_output, content->str, content->len))
            return br_invalid(error, "is larger than the limit of 64 MiB for a text file");
    }
    return BITROOF_OK;
}

/* NULL for UTF-8. Libraries that detect encodings go by statistics, and misread files that are
 * nearly all ASCII: uchardet takes UTF-8's "café" for Polish, and ICU takes Windows-1252 for
 * UTF-16. Without a mark, UTF-16 shows in the zero half of its first character. */
static const char *encoding_of(const GString *content)
{
    const char *start = content->str;
    if (content->len >= 4 &&
        (!memcmp(start, "\xFF\xFE\0\0", 4) || !memcmp(start, "\0\0\xFE\xFF", 4)))
        return "UTF-32";
    if (g_str_has_prefix(start, "\xFF\xFE") || g_str_has_prefix(start, "\xFE\xFF"))
        return "UTF-16";
    if (content->len >= 2 && !start[0] != !start[1])
        return start[0] ? "UTF-16LE" : "UTF-16BE";
    return g_utf8_validate(start, -1, NULL) ? NULL : "WINDOWS-1252";
}

static bitroof_status decode(GString *content, const char *encoding, br_error *error)
{
    gsize size;
    g_autoptr(GError) problem = NULL;
    g_autofree char *utf8 =
        g_convert(content->str, (gssize)content->len, "UTF-8", encoding, NULL, &size, &problem);
    if (g_error_matches(problem, G_CONVERT_ERROR, G_CONVERT_ERROR_NO_CONVERSION))
        return br_invalid(error, "is %s, which this system cannot decode; save it as UTF-8",
                          encoding);
    if (!utf8)
        return br_invalid(error, "is not text, or is cut short inside a character");
    g_string_append_len(g_string_truncate(content, 0), utf8, (gssize)size);
    return BITROOF_OK;
}

/* Refuses what people get in place of the file that they wanted. */
static bitroof_status check_content(const GString *content, br_error *error)
{
    const char *start = content->str + strspn(content->str, " \t\r\n");
    if (strlen(content->str) != content->len)
        return br_invalid(error, "is not text: it holds a zero byte");
    if (!*start)
        return br_invalid(error, "is empty");
    if (g_str_has_prefix(start, "version https://git-lfs"))
        return br_invalid(error, "is a Git LFS stub; fetch the file with `git lfs pull`");
    if (!g_ascii_strncasecmp(start, "<!doctype html", 14) ||
        !g_ascii_strncasecmp(start, "<html", 5))
        return br_invalid(error, "is a web page; download the raw file");
    return BITROOF_OK;
}

bitroof_status br_load_text(const char *path, char **text, br_error *error)
{
    *text = NULL;
    g_autoptr(GString) content = g_string_new(NULL);
    BR_TRY(read_bytes(path, content, error));
    if (g_str_has_prefix(content->str, "PK\3\4"))
        return br_invalid(error, "is a zip archive or an .xlsx workbook; save it as text");
    const char *encoding = encoding_of(content);
    if (encoding)
        BR_TRY(decode(content, encoding, error));
    size_t marks = 0;
    while (strncmp(content->str + marks, UTF8_MARK, strlen(UTF8_MARK)) == 0)
        marks += strlen(UTF8_MARK);
    g_string_erase(content, 0, (gssize)marks);
    if (content->len > 0 && content->str[content->len - 1] == '\x1A') /* DOS's end mark */
        g_string_truncate(content, content->len - 1);
    BR_TRY(check_content(content, error));
    *text = g_string_free(g_steal_pointer(&content), FALSE);
    return BITROOF_OK;
}

bitroof_status br_read_text(const char *path, char **text, br_error *error)
{
    *text = NULL;
    BR_TRY(br_check_input(path, error));
    BR_TRY(br_load_text(path, text, error));
    br_inputs_digest = br_digest_text(br_inputs_digest, *text);
    return BITROOF_OK;
}
