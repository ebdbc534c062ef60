#include "predict/device_file.h"

#include "catalog/layer_case.h"
#include "core/text.h"
#include "predict/fit_json.h"
#include "predict/fitted.h"
#include "private.h"

#include <stdlib.h>

enum { SCHEMA = 1 };

const char *const br_access_keys[BR_ACCESS_COUNT] = {"read_bytes_per_s", "write_bytes_per_s",
                                                     "copy_bytes_per_s"};

/* Wide enough for any real device, and narrow enough to catch GB/s or TFLOP/s typed as is. */
typedef struct range {
    double least, most;
} range;

static const range peak_range = {1e6, 1e18}, memory_range = {1e6, 1e14}, cache_range = {1e6, 1e15};

/* A key that is not required, and is absent or null, leaves *value as it is. */
static bitroof_status read_number(const json_t *object, const char *key, range allowed,
                                  bool required, double *value, br_error *error)
{
    const json_t *found = json_object_get(object, key);
    if (!found || json_is_null(found))
        return required ? br_invalid(error, "%s is missing", key) : BITROOF_OK;
    *value = json_number_value(found);
    if (!json_is_number(found) || *value < allowed.least || *value > allowed.most)
        return br_invalid(error, "%s must be a number from %g to %g", key, allowed.least,
                          allowed.most);
    return BITROOF_OK;
}

static bitroof_status within(const char *place, bitroof_status status, br_error *error)
{
    if (status != BITROOF_OK)
        br_error_prefix(error, "%s", place);
    return status;
}

static bitroof_status read_rates(const json_t *object, range allowed, br_bandwidth *level,
                                 br_error *error)
{
    for (br_access access = 0; access < BR_ACCESS_COUNT; access++) {
        level->bytes_per_s[access] = level->bytes_per_s[BR_READ];
        BR_TRY(read_number(object, br_access_keys[access], allowed, access == BR_READ,
                           &level->bytes_per_s[access], error));
    }
    return BITROOF_OK;
}

static bitroof_status read_caches(const json_t *caches, br_roofs *roofs, br_error *error)
{
    if (json_array_size(caches) > BR_MAX_CACHES)
        return br_invalid(error, "more than %d levels", BR_MAX_CACHES);
    for (size_t i = 0; i < json_array_size(caches); i++) {
        const json_t *cache = json_array_get(caches, i);
        br_bandwidth *level = &roofs->caches[roofs->cache_count++];
        double number = 0, bytes = 0;
        BR_TRY(read_number(cache, "level", (range){1, 4}, true, &number, error));
        BR_TRY(read_number(cache, "bytes", (range){1, 1e12}, true, &bytes, error));
        level->cache = (br_cache){(int)number, (int64_t)bytes};
        BR_TRY(read_rates(cache, cache_range, level, error));
    }
    return BITROOF_OK;
}

static bitroof_status read_peaks(const json_t *peaks, br_roofs *roofs, br_error *error)
{
    for (br_arithmetic type = 0; type < BR_ARITHMETIC_COUNT; type++)
        BR_TRY(read_number(peaks, br_arithmetic_names[type], peak_range, type == BR_ARITHMETIC_BF16,
                           &roofs->ops_per_s[type], error));
    return BITROOF_OK;
}

static void read_string(const json_t *object, const char *key, const char *fallback, char *text,
                        size_t size)
{
    const char *value = json_string_value(json_object_get(object, key));
    snprintf(text, size, "%s", value ? value : fallback);
}

static bitroof_status read_roofs(const json_t *entry, br_roofs *roofs, br_error *error)
{
    double threads = 0;
    read_string(entry, "isa", "", roofs->isa, sizeof roofs->isa);
    BR_TRY(read_number(entry, "threads", (range){1, 65536}, false, &threads, error));
    roofs->threads = (int)threads;
    BR_TRY(
        within("ops_per_s", read_peaks(json_object_get(entry, "ops_per_s"), roofs, error), error));
    BR_TRY(within("memory",
                  read_rates(json_object_get(entry, "memory"), memory_range, &roofs->memory, error),
                  error));
    return within("caches", read_caches(json_object_get(entry, "caches"), roofs, error), error);
}

static bitroof_status read_fit(const json_t *object, br_device_file *device, br_error *error)
{
    if (!object || json_is_null(object))
        return BITROOF_OK;
    br_fit fit;
    BR_TRY(within("fit", br_fit_from_json(object, &fit, error), error));
    return br_put_fit(device, &device->roofs[device->count], &fit, error);
}

static bitroof_status read_device(const json_t *root, br_device_file *device, br_error *error)
{
    const json_t *entries = json_object_get(root, "roofs");
    const double schema = json_number_value(json_object_get(root, "schema"));
    if (schema > SCHEMA)
        return br_invalid(error, "has schema %g, and this bitroof reads %d; upgrade it", schema,
                          SCHEMA);
    if (schema != SCHEMA || json_array_size(entries) == 0)
        return br_invalid(error,
                          "is not a device file: it needs \"schema\": 1 and a list \"roofs\"");
    if (json_array_size(entries) > BR_MAX_ROOFS)
        return br_invalid(error, "roofs has more than %d entries", BR_MAX_ROOFS);
    char kind[8];
    read_string(root, "kind", "", kind, sizeof kind);
    device->is_gpu = strcmp(kind, "gpu") == 0;
    if (!device->is_gpu && strcmp(kind, "cpu") != 0)
        return br_invalid(error, "kind must be \"cpu\" or \"gpu\"");
    BR_TRY(read_number(root, "capacity_bytes", (range){1e6, 1e15}, false, &device->capacity_bytes,
                       error));
    read_string(root, "name", "unnamed device", device->name, sizeof device->name);
    read_string(root, "source", "a device file", device->source, sizeof device->source);
    for (; device->count < (int)json_array_size(entries); device->count++) {
        char place[32];
        snprintf(place, sizeof place, "roofs[%d]", device->count);
        const json_t *entry = json_array_get(entries, (size_t)device->count);
        BR_TRY(within(place, read_roofs(entry, &device->roofs[device->count], error), error));
        BR_TRY(within(place, read_fit(json_object_get(entry, "fit"), device, error), error));
    }
    return BITROOF_OK;
}

bitroof_status br_read_device_file(const char *path, br_device_file *device, br_error *error)
{
    memset(device, 0, sizeof *device);
    json_t *root;
    bitroof_status status = br_read_json_object(path, &root, error);
    if (status == BITROOF_OK)
        status = read_device(root, device, error);
    json_decref(root);
    return within(path, status, error);
}

static bitroof_status check_holds(const br_device_file *device, const br_device_file *old,
                                  br_error *error)
{
    if (strcmp(old->name, device->name) != 0)
        return br_invalid(error, "describes another device, %s", old->name);
    for (const br_roofs *was = old->roofs; was < old->roofs + old->count; was++) {
        const br_roofs *roofs = br_find_roofs(device, was->isa, was->threads);
        if (!roofs)
            return br_invalid(error, "has roofs for another --isa or --threads");
        const br_fit *had = br_find_fit(old, was), *fit = br_find_fit(device, roofs);
        for (int i = 0; had && i < had->count; i++) {
            const br_constants *set = &had->sets[i];
            if (set->recipe != BR_RECIPE_BF16 &&
                !(fit && br_find_constants(fit, set->recipe, set->mode)))
                return br_invalid(error, "has a fit of %s for %s, which would be lost",
                                  br_recipes[set->recipe].name, br_mode_names[set->mode]);
        }
    }
    return BITROOF_OK;
}

bitroof_status br_check_replaces_own(const char *path, const br_device_file *device,
                                     br_error *error)
{
    if (!br_holds_content(path))
        return BITROOF_OK;
    br_device_file *old = calloc(1, sizeof *old);
    if (!old)
        return br_no_memory(error);
    /* br_read_device_file would take it for an input, which no output may replace. */
    json_t *root = json_load_file(path, 0, NULL);
    bitroof_status status = read_device(root, old, error);
    json_decref(root);
    status = within(path, status == BITROOF_OK ? check_holds(device, old, error) : status, error);
    free(old);
    if (status == BITROOF_INVALID_ARGUMENT)
        br_append_text(error->message, sizeof error->message, "; ",
                       "choose another name, or remove it");
    return status;
}

static json_t *with_rates(json_t *object, const br_bandwidth *level)
{
    for (br_access access = 0; access < BR_ACCESS_COUNT; access++)
        object =
            br_json_with_key(object, br_access_keys[access], json_real(level->bytes_per_s[access]));
    return object;
}

static json_t *roofs_as_json(const br_roofs *roofs)
{
    json_t *peaks = json_object(), *caches = json_array();
    for (br_arithmetic type = 0; type < BR_ARITHMETIC_COUNT; type++)
        peaks = br_json_with_key(peaks, br_arithmetic_names[type],
                                 roofs->ops_per_s[type] > 0 ? json_real(roofs->ops_per_s[type])
                                                            : json_null());
    for (int i = 0; i < roofs->cache_count; i++) {
        const br_cache *cache = &roofs->caches[i].cache;
        json_t *level =
            json_pack("{si sI}", "level", cache->level, "bytes", (json_int_t)cache->bytes);
        caches = br_json_with_item(caches, with_rates(level, &roofs->caches[i]));
    }
    return json_pack("{ss so so so so}", "isa", roofs->isa, "threads",
                     roofs->threads ? json_integer(roofs->threads) : json_null(), "ops_per_s",
                     peaks, "memory", with_rates(json_object(), &roofs->memory), "caches", caches);
}

bitroof_status br_write_device_file(const char *path, const br_device_file *device, br_error *error)
{
    json_t *entries = json_array();
    for (int i = 0; i < device->count; i++) {
        const br_fit *fit = br_find_fit(device, &device->roofs[i]);
        json_t *entry = roofs_as_json(&device->roofs[i]);
        entries = br_json_with_item(
            entries, fit ? br_json_with_key(entry, "fit", br_fit_as_json(fit)) : entry);
    }
    json_t *root =
        json_pack("{si ss ss ss so}", "schema", SCHEMA, "name", device->name, "kind",
                  device->is_gpu ? "gpu" : "cpu", "source", device->source, "roofs", entries);
    if (device->capacity_bytes > 0)
        root = br_json_with_key(root, "capacity_bytes", json_real(device->capacity_bytes));
    char *text = json_dumps(root, JSON_INDENT(2));
    json_decref(root);
    br_output_file file;
    bitroof_status status = text ? br_open_output(&file, path, error) : br_no_memory(error);
    if (status == BITROOF_OK) {
        fprintf(file.stream, "%s\n", text);
        status = br_commit_output(&file, error);
    }
    free(text);
    return status;
}

const br_roofs *br_find_roofs(const br_device_file *device, const char *isa, int threads)
{
    const br_roofs *best = NULL;
    for (const br_roofs *roofs = device->roofs; roofs < device->roofs + device->count; roofs++) {
        if ((isa && strcmp(isa, roofs->isa) != 0) || (threads && threads != roofs->threads))
            continue;
        if (!best || roofs->ops_per_s[BR_ARITHMETIC_BF16] > best->ops_per_s[BR_ARITHMETIC_BF16])
            best = roofs;
    }
    return best;
}

/* fit_count where the entry has none. */
static int fit_index(const br_device_file *device, const br_roofs *roofs)
{
    int index = 0;
    while (index < device->fit_count && &device->roofs[device->fits[index].entry] != roofs)
        index++;
    return index;
}

const br_fit *br_find_fit(const br_device_file *device, const br_roofs *roofs)
{
    const int index = fit_index(device, roofs);
    return index < device->fit_count ? &device->fits[index].fit : NULL;
}

bitroof_status br_put_fit(br_device_file *device, const br_roofs *roofs, const br_fit *fit,
                          br_error *error)
{
    const int index = fit_index(device, roofs);
    if (index == BR_MAX_FITS)
        return br_invalid(error, "a device file holds at most %d fits", BR_MAX_FITS);
    device->fit_count += index == device->fit_count;
    device->fits[index] = (struct br_kept_fit){roofs - device->roofs, *fit};
    return BITROOF_OK;
}

void br_file_of_preset(const br_device *preset, br_device_file *device)
{
    memset(device, 0, sizeof *device);
    snprintf(device->name, sizeof device->name, "%s", preset->id);
    snprintf(device->source, sizeof device->source, "%s", preset->source);
    device->is_gpu = true;
    device->capacity_bytes = preset->capacity_bytes;
    device->count = 1;
    memcpy(device->roofs[0].ops_per_s, preset->ops_per_s, sizeof preset->ops_per_s);
    for (br_access access = 0; access < BR_ACCESS_COUNT; access++)
        device->roofs[0].memory.bytes_per_s[access] = preset->bytes_per_s;
}

void br_put_roofs(br_device_file *device, const br_roofs *roofs)
{
    const br_roofs *old = br_find_roofs(device, roofs->isa, roofs->threads);
    if (!old && device->count < BR_MAX_ROOFS)
        device->count++;
    br_roofs *entry = &device->roofs[old ? old - device->roofs : device->count - 1];
    const int fit = fit_index(device, entry);
    if (fit < device->fit_count && old)
        br_restate_fit(&device->fits[fit].fit, old, roofs);
    else if (fit < device->fit_count)
        device->fits[fit] = device->fits[--device->fit_count];
    *entry = *roofs;
}
