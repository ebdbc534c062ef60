#include "embeddings/settings.h"

#include "embeddings/config.h"
#include "io/number.h"

#include <math.h>

enum { MAX_COUNT = 10000000 };

/* One without a format is FBGEMM's, and is refused. */
const br_tbe_dtype br_tbe_dtypes[] = {
    {"fp32", BITROOF_FP32, false},     {"fp16", BITROOF_FP16, false},
    {"bf16", BITROOF_BF16, false},     {"fp8", BITROOF_E4M3FN, true},
    {"nfp8", BITROOF_E4M3FN, false},   {"int8", BITROOF_NBIT8, false},
    {"int4", BITROOF_NBIT4, false},    {"int2", BITROOF_NBIT2, false},
    {"fused8", BITROOF_FUSED8, false}, {"fused4", BITROOF_FUSED4, false},
    {"fused2", BITROOF_FUSED2, false}, {"mx4", 0, false}};

const char *const br_pooling_names[3] = {"sum", "mean", "none"};
const char *const br_bounds_check_names[4] = {"fatal", "warning", "ignore", "none"};

bool br_trains_tables(const br_tbe_settings *settings)
{
    bool trains = false;
    for (int i = 0; i < settings->dtype_count; i++)
        trains |= br_is_wide_dtype(settings->dtypes[i]);
    return trains;
}

static bitroof_status refuse(const char *flag, const char *value, const char *instead,
                             br_error *error)
{
    return br_fail(error, BITROOF_UNSUPPORTED, "%s: %s is not supported; %s", flag, value, instead);
}

static bitroof_status read_dtypes(const br_tbe_options *options, br_tbe_settings *settings,
                                  br_error *error)
{
    for (int i = 0; i < options->dtypes.count; i++) {
        const br_tbe_dtype *dtype = &br_tbe_dtypes[options->dtypes.items[i]];
        if (!dtype->format)
            return refuse("--emb-weights-dtype", dtype->name, "int4 has as many bits", error);
        settings->dtypes[settings->dtype_count++] = dtype;
    }
    for (int i = 0; i < options->outputs.count; i++) {
        const br_tbe_dtype *dtype = &br_tbe_dtypes[options->outputs.items[i]];
        if (!br_is_wide_dtype(dtype))
            return refuse("--emb-output-dtype", dtype->name, "the output is fp32, fp16 or bf16",
                          error);
        settings->outputs[settings->output_count++] = dtype;
    }
    return BITROOF_OK;
}

/* FBGEMM's enums may also be given by their numbers. Without the flag, it is the first name. */
static bitroof_status read_choice(const char *flag, const char *text, br_names names,
                                  const char *what, int *index, br_error *error)
{
    *index = text ? text[0] - '0' : 0;
    if (!text || (*index >= 0 && *index < names.count && !text[1]))
        return BITROOF_OK;
    return br_blame(error, flag, br_choose_name(names, what, text, index, error));
}

static bitroof_status read_location(const br_tbe_options *options, bool on_gpu,
                                    bitroof_location *location, br_error *error)
{
    enum { DEVICE, MANAGED, MANAGED_CACHING, HOST, MTIA };
    static const char *const places[] = {"device", "managed", "managed_caching", "host", "mtia"};
    int place;
    BR_TRY(read_choice("--emb-location", options->location, BR_NAMES(places), "location", &place,
                       error));
    if (place == MANAGED_CACHING || place == MTIA)
        return refuse("--emb-location", places[place], "use device, managed or host", error);
    if (!on_gpu && (place == MANAGED || options->host_mapped))
        return br_invalid(error, "%s memory needs a GPU; add --device cuda",
                          place == MANAGED ? "--emb-location: managed"
                                           : "--emb-uvm-host-mapped: host-mapped");
    if (options->host_mapped && place == DEVICE)
        br_caveat("--%s has no effect without --emb-location managed, as in FBGEMM",
                  options->typed.host_mapped);
    if (on_gpu && place == HOST)
        br_caveat("the GPU reads the tables from pinned host memory. FBGEMM's host runs on the "
                  "CPU, as bitroof does without --device");
    *location = !on_gpu || place == DEVICE              ? BITROOF_LOCATION_DEVICE
                : place == HOST || options->host_mapped ? BITROOF_LOCATION_HOST_MAPPED
                                                        : BITROOF_LOCATION_MANAGED;
    return BITROOF_OK;
}

static bitroof_status read_optimizer(const br_tbe_options *options, bitroof_optimizer *optimizer,
                                     br_error *error)
{
    enum { SPLIT, DENSE, SSD };
    static const char *const types[] = {"split", "dense", "ssd"};
    const bool is_rowwise = options->row_wise == BR_YES,
               is_plain = options->row_wise == BR_NO || options->no_row_wise;
    int type;
    BR_TRY(
        read_choice("--emb-op-type", options->op_type, BR_NAMES(types), "op type", &type, error));
    if (type == SSD)
        return refuse("--emb-op-type", "ssd", "use split or dense", error);
    if (is_rowwise && is_plain)
        return br_invalid(error, "--row-wise and --no-row-wise disagree; give one");
    if (type == DENSE && (is_rowwise || is_plain))
        br_caveat("--%srow-wise has no effect on dense, which has no optimizer",
                  is_plain ? "no-" : "");
    *optimizer = type == DENSE ? BITROOF_OPTIMIZER_DENSE
                 : is_plain    ? BITROOF_OPTIMIZER_ADAGRAD
                               : BITROOF_OPTIMIZER_ROWWISE_ADAGRAD;
    return BITROOF_OK;
}

/* Modes 4 to 6 are another implementation of 2, 1 and 0. */
static bitroof_status read_bounds_check(const char *source, const char *text,
                                        bitroof_bounds_check *mode, br_error *error)
{
    int index = br_find_name(BR_NAMES(br_bounds_check_names), text);
    if (text[0] >= '0' && text[0] <= '6' && !text[1])
        index = text[0] <= '3' ? text[0] - '0' : '6' - text[0];
    if (index < 0)
        return br_invalid(
            error, "%s: '%.40s' is not a mode from 0 to 6, or fatal, warning, ignore or none",
            source, text);
    *mode = (bitroof_bounds_check)index;
    return BITROOF_OK;
}

/* Leaves *count alone without the flag. */
static bitroof_status read_count(const char *flag, const char *text, int least, int64_t *count,
                                 br_error *error)
{
    double number;
    if (!text)
        return BITROOF_OK;
    if (!br_parse_number(text, &number) || number != floor(number) || number < least ||
        number > MAX_COUNT)
        return br_invalid(error, "%s: '%.40s' is not a whole number from %d to %d", flag, text,
                          least, MAX_COUNT);
    *count = (int64_t)number;
    return BITROOF_OK;
}

bitroof_status br_read_tbe_settings(const br_tbe_options *options, bool on_gpu,
                                    br_tbe_settings *settings, br_error *error)
{
    int pooling;
    BR_TRY(read_choice("--emb-pooling-mode", options->pooling, BR_NAMES(br_pooling_names),
                       "pooling mode", &pooling, error));
    *settings = (br_tbe_settings){.pooling = (bitroof_pooling)pooling,
                                  .bounds_check = options->has_early_flags ? BITROOF_BOUNDS_NONE
                                                                           : BITROOF_BOUNDS_WARNING,
                                  .stochastic_rounding = options->stochastic_rounding,
                                  .features_with_gradients = BR_TBE_UNSET};
    BR_TRY(read_dtypes(options, settings, error));
    BR_TRY(read_location(options, on_gpu, &settings->location, error));
    BR_TRY(read_optimizer(options, &settings->optimizer, error));

    bitroof_bounds_check *mode = &settings->bounds_check;
    const char *forced = getenv(BR_BOUNDS_VARIABLE);
    if (options->bounds_check)
        BR_TRY(read_bounds_check("--emb-bounds-check", options->bounds_check, mode, error));
    if (forced && *forced) {
        BR_TRY(read_bounds_check(BR_BOUNDS_VARIABLE, forced, mode, error));
        br_caveat(BR_BOUNDS_VARIABLE " sets the bounds check to %s", br_bounds_check_names[*mode]);
    }

    BR_TRY(read_count("--weighted-num-requires-grad", options->features_with_gradients, 0,
                      &settings->features_with_gradients, error));
    BR_TRY(read_count("--bench-iterations", options->passes, 1, &settings->passes, error));
    BR_TRY(read_count("--bench-warmup-iterations", options->warm_up_passes, 0,
                      &settings->warm_up_passes, error));
    if (g_strcmp0(options->requests, "-1") != 0)
        BR_TRY(
            read_count("--bench-num-requests", options->requests, 1, &settings->requests, error));
    return read_count("--bench-flush-gpu-cache-size", options->flush_mib, 0, &settings->flush_mib,
                      error);
}
