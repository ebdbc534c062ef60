#include "catalog/targets.h"

#include "catalog/device.h"
#include "io/console.h"
#include "io/number.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* In the order of bitroof_isa, from BITROOF_ISA_SCALAR on. */
const char *const br_isa_names[4] = {"scalar", "avx2", "avx512", "neon"};
enum { MAX_THREADS = 1024, MAX_GPU_INDEX = 255 };

bool br_names_local_device(const char *device)
{
    return !device || br_same_name(device, "cpu") || br_same_name(device, "cuda") ||
           br_same_name(device, "gpu") || strncasecmp(device, "cuda:", 5) == 0;
}

static bitroof_status parse_device(const char *device, bitroof_context_options *options,
                                   br_error *error)
{
    static const char *const local[] = {"cpu", "cuda"};
    if (br_find_name(BR_NAMES(br_presets), device) >= 0)
        return br_invalid(error, "%s is a preset, which serves predictions; measure on cpu or cuda",
                          device);
    if (br_same_name(device, "gpu")) /* by its letters, the nearest name is cpu */
        return br_invalid(error, "unknown device '%s'; did you mean cuda?", device);
    if (!br_names_local_device(device) && access(device, F_OK) == 0)
        return br_invalid(error, "%s is a file, which serves predictions; measure on cpu or cuda",
                          device);
    uint64_t gpu = 0;
    int kind = BITROOF_DEVICE_CUDA;
    if (strncasecmp(device, "cuda:", 5) != 0)
        BR_TRY(br_choose_name(BR_NAMES(local), "device", device, &kind, error));
    else if (br_parse_unsigned(device + 5, &gpu, error) != BITROOF_OK || gpu > MAX_GPU_INDEX)
        return br_invalid(error, "'%.40s' needs a GPU's number, as in cuda:0", device);
    options->device = (bitroof_device)kind;
    options->device_index = (int)gpu;
    return BITROOF_OK;
}

static bitroof_status open_target(const bitroof_context_options *options, br_targets *targets,
                                  br_error *error)
{
    bitroof_context **context = &targets->items[targets->count++].context;
    const bitroof_status status = bitroof_context_create(context, options);
    if (status != BITROOF_OK)
        br_error_set(error, "--%s: %s", options->isa ? "isa" : "device",
                     bitroof_last_error(*context));
    return status;
}

int br_default_threads(void)
{
    bitroof_context *context;
    const int threads =
        bitroof_context_create(&context, NULL) == BITROOF_OK ? br_device_of(context)->threads : 1;
    bitroof_context_destroy(context);
    return threads;
}

static int64_t largest(const br_list *list)
{
    int64_t most = 0;
    for (int i = 0; i < list->count; i++)
        most = br_max(most, list->items[i]);
    return most;
}

bitroof_status br_check_cpu_options(const br_target_options *options, bool is_cpu, br_error *error)
{
    if (!is_cpu && (options->threads.count || options->isas.count))
        return br_invalid(error, "--%s applies to a CPU only",
                          options->threads.count ? "threads" : "isa");
    if (largest(&options->threads) > MAX_THREADS)
        return br_invalid(error, "--threads: the limit is %d", MAX_THREADS);
    if (br_max(options->isas.count, 1) * options->threads.count > BR_MAX_TARGETS)
        return br_invalid(error, "--isa and --threads make more than %d combinations",
                          BR_MAX_TARGETS);
    return BITROOF_OK;
}

bitroof_status br_open_targets(const br_target_options *options, br_targets *targets,
                               br_error *error)
{
    const br_list *isas = &options->isas, *threads = &options->threads;
    bitroof_context_options each;
    bitroof_context_options_init(&each, sizeof each);
    if (options->device)
        BR_TRY(br_blame(error, "--device", parse_device(options->device, &each, error)));
    BR_TRY(br_check_cpu_options(options, each.device == BITROOF_DEVICE_CPU, error));
    const int usable = threads->count ? br_default_threads() : 0;
    if (largest(threads) > usable)
        br_caveat("--threads: this process may use only %d, so the threads will take turns",
                  usable);
    for (int i = 0; i < br_max(isas->count, 1); i++) {
        for (int t = 0; t < br_max(threads->count, 1); t++) {
            each.isa =
                isas->count ? (bitroof_isa)(BITROOF_ISA_SCALAR + isas->items[i]) : BITROOF_ISA_BEST;
            each.threads = threads->count ? (int)threads->items[t] : 0;
            BR_TRY(open_target(&each, targets, error));
        }
    }
    return BITROOF_OK;
}

void br_close_targets(br_targets *targets)
{
    for (int i = 0; i < targets->count; i++) {
        bitroof_context_destroy(targets->items[i].context);
        free(targets->items[i].fit);
        targets->items[i].fit = NULL;
    }
    targets->count = 0;
}

void br_describe_targets(const br_targets *targets, char *text, size_t size)
{
    const br_device_info *first = br_device_of(targets->items[0].context);
    const br_device_info *last = br_device_of(targets->items[targets->count - 1].context);
    char threads[32] = "";
    if (first->threads && first->threads == last->threads)
        snprintf(threads, sizeof threads, ", %d thread%s", first->threads,
                 first->threads > 1 ? "s" : "");
    const bool one_isa = strcmp(first->isa, last->isa) == 0;
    snprintf(text, size, "%s%s%s%s", first->name, one_isa ? ", " : "", one_isa ? first->isa : "",
             threads);
}
