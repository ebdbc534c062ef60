#include "results/output_kind.h"

#include "results/output_file.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { START_BYTES = 4096 };

/* JSON, a page, and then CSV by a column that nobody else's table would have. */
const br_output_kind br_result_output = {
    "a bitroof result",
    (const char *const[]){"{schema:1,command:*", "{schema:1,*results:\\[*",
                          "<!--Abitroofreport-->*", "workload*time_lo_s*", "workload*ratio_lo*",
                          "*r_bf16_gemm_s?r_fp8_gemm_s*", "*bytes_before?bytes_after*",
                          "*memory_efficiency?launch_s*", "*zipf_s?kl_bits*", "*band_lo?band_hi*",
                          "device?isa?threads?roof*", NULL}};

const br_output_kind br_device_output = {"a device file",
                                         (const char *const[]){"{schema:1,*roofs:*", NULL}};

const br_output_kind br_workload_output = {"an embedding workload",
                                           (const char *const[]){"T:*E:*D:*", "{T:*E:*D:*", NULL}};

/* Unlike torch.save, bitroof's pickle has no memo; and unlike gzip, zlib stores no name or date. */
const br_output_kind br_trace_output = {
    "a trace that bitroof generated",
    (const char *const[]){"PK*archive/data.pkl*_rebuild_tensor_v2((X*", "\x1f\x08\x04\x03*", NULL}};

const br_output_kind br_timeline_output = {
    "a Chrome trace of bitroof's",
    (const char *const[]){"{displayTimeUnit:ms,traceEvents:*", NULL}};

bool br_starts_like(const br_output_kind *kind, const char *content, size_t size)
{
    char plain[START_BYTES + 1];
    size_t length = 0;
    for (size_t i = 0; i < size && i < START_BYTES; i++)
        if ((unsigned char)content[i] < 0x80 && !strchr(" \r\n\"", content[i]))
            plain[length++] = content[i];
    plain[length] = '\0';
    for (const char *const *start = kind->starts; *start; start++)
        if (fnmatch(*start, plain, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool br_holds_content(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0;
}

bitroof_status br_check_replaceable(const char *path, const br_output_kind *kind, br_error *error)
{
    if (!br_holds_content(path))
        return BITROOF_OK;
    char start[START_BYTES];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return br_cannot_write(path, errno, BITROOF_INVALID_ARGUMENT, error);
    const size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return br_starts_like(kind, start, size)
               ? BITROOF_OK
               : br_invalid(error, "%s exists and is not %s; choose another name, or remove it",
                            path, kind->name);
}
