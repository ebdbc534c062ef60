#include "cli/calibration.h"

#include "cli/command.h"
#include "io/claims.h"
#include "io/console.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#define TYPICAL_S 1.5

/* Creates the folders on the way. A failure there shows when the file is written. */
static void find_cache_path(const char *device_name, char path[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const bool has_cache = cache && cache[0] == '/';
    char key[128];
    size_t length = 0;
    for (const char *at = device_name; *at && length + 1 < sizeof key; at++)
        if (isalnum((unsigned char)*at) || (length && key[length - 1] != '-'))
            key[length++] = (char)(isalnum((unsigned char)*at) ? tolower((unsigned char)*at) : '-');
    key[length - (length && key[length - 1] == '-')] = '\0';
    if ((!has_cache && !(home && *home)) ||
        snprintf(path, PATH_MAX, "%s%s/bitroof/%s-%s.json", has_cache ? cache : home,
                 has_cache ? "" : "/.cache", key, BITROOF_VERSION) >= PATH_MAX) {
        path[0] = '\0';
        return;
    }
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* An emulated type has a copy of a wider type's peak, which is void once it has its own. */
static bool lacks_peak(const br_roofs *roofs, const br_device_info *device, br_arithmetic type)
{
    for (br_arithmetic wider = 0; wider < type && device->units[type].runs_as == type; wider++)
        if (roofs->ops_per_s[type] == roofs->ops_per_s[wider])
            return true;
    return roofs->ops_per_s[type] == 0;
}

/* One home may serve several machines, and one CPU comes in slices with different caches. */
static const br_roofs *kept_roofs(const br_device_file *file, const br_device_info *device)
{
    const br_roofs *roofs = br_find_roofs(file, device->isa, device->threads);
    if (!roofs || roofs->cache_count != device->cache_count ||
        roofs->caches[roofs->cache_count - 1].cache.bytes != br_last_cache_bytes(device))
        return NULL;
    for (br_arithmetic type = 0; type < BR_ARITHMETIC_COUNT; type++)
        if (device->units[type].instruction && lacks_peak(roofs, device, type))
            return NULL;
    return roofs;
}

static void keep(const br_device_info *device, br_calibration *calibration)
{
    br_device_file *file = &calibration->file;
    char date[16];
    struct tm utc;
    const time_t now = time(NULL);
    strftime(date, sizeof date, "%Y-%m-%d", gmtime_r(&now, &utc));
    snprintf(file->name, sizeof file->name, "%s", device->name);
    snprintf(file->source, sizeof file->source, "measured on %s", date);
    file->is_gpu = br_is_gpu(device);
    br_keep_calibration(calibration);
}

static bitroof_status give_fit(const br_device_file *file, br_target *target, br_error *error)
{
    const br_fit *fit =
        br_find_fit(file, br_find_roofs(file, target->roofs.isa, target->roofs.threads));
    if (!fit)
        return BITROOF_OK;
    target->fit = target->fit ? target->fit : malloc(sizeof *fit);
    if (!target->fit)
        return br_no_memory(error);
    *target->fit = *fit;
    return BITROOF_OK;
}

void br_keep_calibration(br_calibration *calibration)
{
    br_error why = {"HOME is not set"};
    if (!calibration->path[0] ||
        br_write_device_file(calibration->path, &calibration->file, &why) != BITROOF_OK) {
        br_tell("the roofs are not kept for next time: %s", why.message);
        calibration->path[0] = '\0';
    }
}

bitroof_status br_calibrate(br_targets *targets, bool afresh, br_calibration *calibration,
                            br_error *error)
{
    const br_device_info *device = br_device_of(targets->items[0].context);
    br_device_file *file = &calibration->file;
    br_error ignored;
    find_cache_path(device->name, calibration->path);
    if (br_check_input(calibration->path, &ignored) != BITROOF_OK)
        return br_invalid(error,
                          "--output: bitroof keeps its calibration in %s; choose another name",
                          calibration->path);
    const uint64_t inputs = br_inputs_digest;
    if (br_read_device_file(calibration->path, file, &ignored) != BITROOF_OK)
        file->count = file->fit_count = 0; /* missing or damaged: it is only a cache */
    br_inputs_digest = inputs;             /* and a sweep is the same with or without it */
    bool measured = false;
    for (int i = 0; i < targets->count; i++) {
        br_target *target = &targets->items[i];
        const br_roofs *kept = afresh ? NULL : kept_roofs(file, br_device_of(target->context));
        if (kept) {
            target->roofs = *kept;
            continue;
        }
        br_show_progress(TYPICAL_S * (targets->count - i), "measuring this machine's roofs");
        if (br_measure_roofs(target->context, br_keep_going, &target->roofs, error) != BITROOF_OK)
            return br_keep_going() ? (br_error_prefix(error, "calibrating"), BITROOF_SYSTEM_ERROR)
                                   : BR_INTERRUPTED;
        br_put_roofs(file, &target->roofs);
        measured = true;
    }
    if (measured)
        keep(device, calibration);
    for (int i = 0; i < targets->count; i++)
        BR_TRY(give_fit(file, &targets->items[i], error));
    return BITROOF_OK;
}

bitroof_status br_save_calibration(const br_arguments *arguments, const br_calibration *calibration)
{
    const char *path = br_value(arguments, "output");
    if (!path)
        return BITROOF_OK;
    const br_device_file *file = &calibration->file;
    BR_TRY(br_blame_argument(arguments, "output",
                             br_check_replaces_own(path, file, arguments->error)));
    return br_blame_argument(arguments, "output",
                             br_write_device_file(path, file, arguments->error));
}

bitroof_status br_load_roofs(br_targets *targets, br_error *error)
{
    br_calibration calibration;
    return br_calibrate(targets, false, &calibration, error);
}
