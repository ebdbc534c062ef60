#include "cli/tbe_options.h"

#include "core/backend.h"
#include "io/number.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_PASSES = 10000000 };

/* One without a format is FBGEMM's, and is refused. */
const br_tbe_dtype br_tbe_dtypes[] = {
    {"fp32", BITROOF_FP32, false},     {"fp16", BITROOF_FP16, false},
    {"bf16", BITROOF_BF16, false},     {"fp8", BITROOF_E4M3FN, true},
    {"nfp8", BITROOF_E4M3FN, false},   {"int8", BITROOF_NBIT8, false},
    {"int4", BITROOF_NBIT4, false},    {"int2", BITROOF_NBIT2, false},
    {"fused8", BITROOF_FUSED8, false}, {"fused4", BITROOF_FUSED4, false},
    {"fused2", BITROOF_FUSED2, false}, {"mx4", 0, false}};

const char *const br_pooling_names[3] = {"sum", "mean", "none"};
const char *const br_location_names[3] = {"device", "managed", "host_mapped"};
const char *const br_bounds_check_names[4] = {"fatal", "warning", "ignore", "none"};

static bitroof_status refuse_value(const br_arguments *arguments, const char *flag,
                                   const char *value, const char *instead)
{
    return br_blame_argument(
        arguments, flag,
        br_fail(arguments->error, BITROOF_UNSUPPORTED, "%s is not supported; %s", value, instead));
}

static bitroof_status read_dtypes(const br_arguments *arguments, br_tbe_options *options)
{
    const br_names names = BR_NAMES(br_tbe_dtypes);
    BR_TRY(br_name_list(arguments, "emb-weights-dtype", "fp32", names, "dtype", &options->dtypes));
    BR_TRY(br_name_list(arguments, "emb-output-dtype", "fp32", names, "dtype", &options->outputs));
    for (int i = 0; i < options->dtypes.count; i++)
        if (!br_tbe_dtypes[options->dtypes.items[i]].format)
            return refuse_value(arguments, "emb-weights-dtype",
                                br_tbe_dtypes[options->dtypes.items[i]].name,
                                "int4 has as many bits");
    for (int i = 0; i < options->outputs.count; i++)
        if (options->outputs.items[i] >= BR_TBE_WIDE_DTYPES)
            return refuse_value(arguments, "emb-output-dtype",
                                br_tbe_dtypes[options->outputs.items[i]].name,
                                "the output is fp32, fp16 or bf16");
    return BITROOF_OK;
}

/* FBGEMM's enums may also be given by their numbers. Without the flag, it is the first name. */
static bitroof_status read_choice(const br_arguments *arguments, const char *flag, br_names names,
                                  const char *what, int *index)
{
    const char *text = br_value(arguments, flag);
    const bool is_number = text && text[0] >= '0' && text[0] < '0' + names.count && !text[1];
    *index = is_number ? text[0] - '0' : 0;
    return is_number ? BITROOF_OK : br_read_name(arguments, flag, names, what, index);
}

static bitroof_status read_location(const br_bench *bench, bitroof_location *location)
{
    enum { DEVICE, MANAGED, MANAGED_CACHING, HOST, MTIA };
    static const char *const places[] = {"device", "managed", "managed_caching", "host", "mtia"};
    const br_arguments *arguments = bench->run->arguments;
    const bool on_gpu = br_bench_is_on_gpu(bench),
               maps = br_value(arguments, "emb-uvm-host-mapped");
    int place;
    BR_TRY(read_choice(arguments, "emb-location", BR_NAMES(places), "location", &place));
    if (place == MANAGED_CACHING || place == MTIA)
        return refuse_value(arguments, "emb-location", places[place],
                            "use device, managed or host");
    if (!on_gpu && (place == MANAGED || maps))
        return br_blame_argument(
            arguments, place == MANAGED ? "emb-location" : "emb-uvm-host-mapped",
            br_invalid(arguments->error, "%s memory needs a GPU; add --device cuda",
                       place == MANAGED ? "managed" : "host-mapped"));
    if (maps && place == DEVICE)
        br_caveat("--%s has no effect without --emb-location managed, as in FBGEMM",
                  br_spelling(arguments, "emb-uvm-host-mapped"));
    if (on_gpu && place == HOST)
        br_caveat(
            "the GPU reads the tables from pinned host memory. FBGEMM's host runs on the CPU, "
            "as bitroof does without --device");
    *location = !on_gpu || place == DEVICE ? BITROOF_LOCATION_DEVICE
                : place == HOST || maps    ? BITROOF_LOCATION_HOST_MAPPED
                                           : BITROOF_LOCATION_MANAGED;
    return BITROOF_OK;
}

static bitroof_status read_optimizer(const br_arguments *arguments, bitroof_optimizer *optimizer)
{
    enum { SPLIT, DENSE, SSD };
    static const char *const types[] = {"split", "dense", "ssd"};
    const bool is_rowwise = br_value(arguments, "row-wise"),
               is_plain = br_value(arguments, "no-row-wise") ||
                          (br_spelling(arguments, "row-wise") && !is_rowwise);
    int type;
    BR_TRY(read_choice(arguments, "emb-op-type", BR_NAMES(types), "op type", &type));
    if (type == SSD)
        return refuse_value(arguments, "emb-op-type", "ssd", "use split or dense");
    if (is_rowwise && is_plain)
        return br_invalid(arguments->error, "--row-wise and --no-row-wise disagree; give one");
    if (type == DENSE && (is_rowwise || is_plain))
        br_caveat("--%srow-wise has no effect on dense, which has no optimizer",
                  is_plain ? "no-" : "");
    *optimizer = type == DENSE ? BITROOF_OPTIMIZER_DENSE
                 : is_plain    ? BITROOF_OPTIMIZER_ADAGRAD
                               : BITROOF_OPTIMIZER_ROWWISE_ADAGRAD;
    return BITROOF_OK;
}

/* Modes 4 to 6 are another implementation of 2, 1 and 0. */
static bitroof_status parse_bounds_check(const char *text, bitroof_bounds_check *mode,
                                         br_error *error)
{
    int index = br_find_name(BR_NAMES(br_bounds_check_names), text);
    if (text[0] >= '0' && text[0] <= '6' && !text[1])
        index = text[0] <= '3' ? text[0] - '0' : '6' - text[0];
    *mode = (bitroof_bounds_check)br_max(index, 0);
    return index >= 0 ? BITROOF_OK
                      : br_invalid(error,
                                   "'%.40s' is not a mode from 0 to 6, or fatal, warning, ignore "
                                   "or none",
                                   text);
}

static bool has_early_spelling(const br_arguments *arguments)
{
    for (const br_alias *alias = br_tbe_early_aliases; alias->name; alias++)
        if (br_spelling(arguments, alias->means) == alias->name)
            return true;
    return false;
}

static bitroof_status read_bounds_check(const br_arguments *arguments, bitroof_bounds_check *mode)
{
    const char *given = br_value(arguments, "emb-bounds-check"),
               *forced = getenv(BR_BOUNDS_VARIABLE);
    *mode = has_early_spelling(arguments) ? BITROOF_BOUNDS_NONE : BITROOF_BOUNDS_WARNING;
    if (given)
        BR_TRY(br_blame_argument(arguments, "emb-bounds-check",
                                 parse_bounds_check(given, mode, arguments->error)));
    if (!forced || !*forced)
        return BITROOF_OK;
    const bitroof_status status = parse_bounds_check(forced, mode, arguments->error);
    if (status == BITROOF_OK)
        br_caveat(BR_BOUNDS_VARIABLE " sets the bounds check to %s", br_bounds_check_names[*mode]);
    else
        br_error_prefix(arguments->error, BR_BOUNDS_VARIABLE);
    return status;
}

/* Leaves *count alone without the flag. */
static bitroof_status read_count(const br_arguments *arguments, const char *flag, int least,
                                 int64_t *count)
{
    const char *text = br_value(arguments, flag);
    double number;
    if (!text)
        return BITROOF_OK;
    if (!br_parse_number(text, &number) || number != floor(number) || number < least ||
        number > MAX_PASSES)
        return br_blame_argument(arguments, flag,
                                 br_invalid(arguments->error,
                                            "'%.40s' is not a whole number from %d to %d", text,
                                            least, MAX_PASSES));
    *count = (int64_t)number;
    return BITROOF_OK;
}

static bitroof_status read_passes(br_bench *bench, br_tbe_settings *settings)
{
    const br_arguments *arguments = bench->run->arguments;
    const char *requests = br_value(arguments, "bench-num-requests");
    BR_TRY(read_count(arguments, "bench-iterations", 1, &bench->options.fixed_samples));
    BR_TRY(read_count(arguments, "bench-warmup-iterations", 0, &bench->options.warm_up_calls));
    if (requests && strcmp(requests, "-1") != 0)
        BR_TRY(read_count(arguments, "bench-num-requests", 1, &settings->requests));
    settings->passes = bench->options.fixed_samples;
    if (settings->passes && br_value(arguments, "max-time"))
        br_tell("--max-time has no effect beside --%s", br_spelling(arguments, "bench-iterations"));
    return BITROOF_OK;
}

static bitroof_status read_flush(br_bench *bench)
{
    const br_arguments *arguments = bench->run->arguments;
    const char *typed = br_spelling(arguments, "bench-flush-gpu-cache-size");
    int64_t size = 0;
    BR_TRY(read_count(arguments, "bench-flush-gpu-cache-size", 0, &size));
    if (size == 0)
        return BITROOF_OK;
    if (!br_bench_is_on_gpu(bench))
        br_caveat("--%s has no effect on a CPU, as in FBGEMM, but --cache flush has", typed);
    else if (br_value(arguments, "cache") || br_value(arguments, "rotating-size"))
        return br_invalid(arguments->error, "--%s means --cache flush; give one of them", typed);
    else
        bench->settings[0].cache = BR_FLUSH;
    return BITROOF_OK;
}

bitroof_status br_read_tbe_options(br_bench *bench, br_tbe_options *options)
{
    const br_arguments *arguments = bench->run->arguments;
    br_tbe_settings *settings = &options->settings;
    const bitroof_context *context = bench->targets.items[0].context;
    if (!context->backend->look_up)
        return br_fail(arguments->error, BITROOF_UNSUPPORTED, "%s has no embedding tables",
                       br_device_of(context)->id);
    int pooling;
    BR_TRY(read_choice(arguments, "emb-pooling-mode", BR_NAMES(br_pooling_names), "pooling mode",
                       &pooling));
    *settings =
        (br_tbe_settings){.pooling = (bitroof_pooling)pooling,
                          .stochastic_rounding = br_value(arguments, "emb-stochastic-rounding"),
                          .features_with_gradients = BR_TBE_UNSET};
    BR_TRY(read_dtypes(arguments, options));
    BR_TRY(read_location(bench, &settings->location));
    BR_TRY(read_optimizer(arguments, &settings->optimizer));
    BR_TRY(read_bounds_check(arguments, &settings->bounds_check));
    BR_TRY(
        read_count(arguments, "weighted-num-requires-grad", 0, &settings->features_with_gradients));
    BR_TRY(read_passes(bench, settings));
    /* A fatal check waits for the device, which no call in a CUDA graph may do. */
    bench->options.with_launches |=
        br_bench_is_on_gpu(bench) && settings->bounds_check == BITROOF_BOUNDS_FATAL;
    return read_flush(bench);
}

static void note_idle_options(const br_bench *bench, const br_tbe_options *options,
                              const br_tbe_job *job)
{
    const br_tbe_settings *settings = &job->settings;
    bool cycles = false, rounds = false;
    for (int i = 0; i < bench->setting_count; i++)
        cycles |= bench->settings[i].cache != BR_HOT;
    for (int i = 0; i < options->dtypes.count; i++)
        rounds |= options->dtypes.items[i] > 0 && options->dtypes.items[i] < BR_TBE_WIDE_DTYPES;
    if (job->config->weighted && !job->is_weighted)
        br_caveat("pooling mode none copies rows, so the lookups get no weights");
    if (settings->requests > 1 && (job->is_trace || !cycles))
        br_caveat("--bench-num-requests has no effect: %s one request",
                  job->is_trace ? "a trace is" : "--cache hot repeats");
    if (settings->stochastic_rounding &&
        (!rounds || settings->optimizer == BITROOF_OPTIMIZER_DENSE))
        br_caveat("stochastic rounding has no effect, since no fp16 or bf16 table is trained");
    if (job->config->use_cpu && br_bench_is_on_gpu(bench))
        br_caveat("use_cpu has no effect: the requests are on the GPU before the timing starts");
}

bitroof_status br_fit_tbe_options(const br_bench *bench, const br_tbe_options *options,
                                  const br_tbe_job *job)
{
    if (job->settings.features_with_gradients > job->config->T)
        return br_invalid(&bench->run->error,
                          "--weighted-num-requires-grad: %" PRId64 " is more than the %" PRId64
                          " features (T)",
                          job->settings.features_with_gradients, job->config->T);
    if (job->settings.features_with_gradients > 0 && !job->config->weighted)
        return br_invalid(&bench->run->error, "--weighted-num-requires-grad needs --tbe-weighted");
    note_idle_options(bench, options, job);
    return BITROOF_OK;
}
