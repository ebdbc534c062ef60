#include "io/file_kind.h"

#include <string.h>

#define SAVE_AGAIN "; load it and save the tensors with safetensors' save_file"
#define PICKLE "a pickle checkpoint, which can run code when it is read" SAVE_AGAIN
#define WEB_PAGE "a web page; download the raw file"

/* A table of these ends with a NULL signature. */
typedef struct file_kind {
    const char *signature, *description;
} file_kind;

static const file_kind never_wanted[] = {
    {"version https://git-lfs", "a Git LFS stub; fetch the file with `git lfs pull`"},
    {"\x1F\x8B", "compressed with gzip; unpack it first"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"},
    {"<!DOCTYPE", WEB_PAGE},
    {"<!doctype", WEB_PAGE},
    {"<html", WEB_PAGE},
    {0}};

static const file_kind not_safetensors[] = {
    {"PK\3\4", "a zip archive, such as the pickle checkpoint that torch.save writes" SAVE_AGAIN},
    {"\x80\2", PICKLE},
    {"\x80\3", PICKLE},
    {"\x80\4", PICKLE},
    {"\x80\5", PICKLE},
    {"GGUF", "a GGUF file; use the model's safetensors release"},
    {"\x93NUMPY", "a NumPy array" SAVE_AGAIN},
    {"\x89HDF", "an HDF5 file" SAVE_AGAIN},
    {"{", "JSON text, not safetensors; name the model's folder or a .safetensors file"},
    {0}};

static const file_kind not_traces[] = {
    {"\x80",
     "a bare pickle, or in torch.save's format from before PyTorch 1.6; load it and save it "
     "again with today's torch.save"},
    {"\x93NUMPY", "a NumPy array; save it with torch.save(torch.from_numpy(array), path)"},
    {"{", "JSON text, not a trace; a workload config goes after --tbe-config"},
    {0}};

static const char *describe(const file_kind *kind, const void *start, size_t size)
{
    for (; kind->signature; kind++) {
        const size_t length = strlen(kind->signature);
        if (size >= length && memcmp(start, kind->signature, length) == 0)
            return kind->description;
    }
    return NULL;
}

const char *br_describe_foreign_file(const void *start, size_t size)
{
    const char *description = describe(not_safetensors, start, size);
    return description ? description : describe(never_wanted, start, size);
}

const char *br_describe_foreign_trace(const void *start, size_t size)
{
    const char *description = describe(not_traces, start, size);
    return description ? description : describe(never_wanted, start, size);
}
