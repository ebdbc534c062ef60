#include "cli/roofline.h"

#include "cli/gemm_sweep.h"
#include "cli/output.h"
#include "report/ceilings.h"

#include <math.h>
#include <stdlib.h>

static const br_shape_defaults predicted_defaults = {.model_m = "1,16,256,4096"};
static const br_shape_defaults measured_on_cpu_defaults = {.model_m = "1,16"};

/* A rank trains on thousands of tokens. A smaller M loses so much that it would decide the advice.
 */
static const br_shape_defaults training_defaults = {.model_m = "4096,16384"};
static const br_shape_defaults training_on_cpu_defaults = {.model_m = "128"};

typedef struct roofline {
    br_run *run;
    br_roofline_request request;
    br_devices devices;
    br_bench bench;
    br_layer_sweep sweep;
    br_assessor assessor;
    int64_t comparisons;
} roofline;

static bitroof_status select_layers(roofline *job, bool measures_on_cpu)
{
    const br_arguments *arguments = job->run->arguments;
    br_roofline_request *request = &job->request;
    br_layers *layers = &request->layers;
    br_shape_options shapes = arguments->options.shapes;
    shapes.with_inputs = request->question.follows_model;
    const br_convolution *convolution = &request->question.convolution;
    const br_shape_defaults *const defaults[BR_MODE_COUNT][2] = {
        {&predicted_defaults, &measured_on_cpu_defaults},
        {&training_defaults, &training_on_cpu_defaults}};
    BR_TRY(br_select_model_layers(&shapes, defaults[request->question.mode][measures_on_cpu],
                                  layers, &request->model, arguments->error));
    /* Totals make sense for a model, and for a file that says how often each layer occurs. */
    bool counted = br_value(arguments, "model") || request->question.follows_model;
    for (int64_t i = 0; i < layers->count; i++) {
        counted |= layers->items[i].count > 1;
        if (convolution->axes)
            BR_TRY(br_check_convolution(convolution, layers->items[i].shape, arguments->error));
    }
    request->has_totals = counted && !convolution->axes && br_selects_all_layers(&shapes);
    if (request->has_totals)
        BR_TRY(br_group_by_tokens(layers, arguments->error));
    if (!request->has_totals && !(layers->items[0].name[0] && br_selects_all_layers(&shapes)))
        return BITROOF_OK;
    request->ties = br_tie_layers(layers, request->question.follows_model);
    return request->ties ? BITROOF_OK : br_no_memory(arguments->error);
}

static const char *subject_label(const roofline *job)
{
    const char *label = br_shapes_label(&job->run->arguments->options.shapes);
    if (job->request.question.convolution.axes)
        return "Convolutions";
    return label ? label : "Linear layers";
}

static void add_rows(br_report *report, const br_comparison *comparison)
{
    const br_layers *layers = &comparison->request->layers;
    const bool has_totals = comparison->request->has_totals;
    const int64_t first_total = report->summary.row_count;
    for (int64_t first = 0, end = 0; first < layers->count; first = end) {
        const br_layer *group = &layers->items[first];
        while (end < layers->count && (!has_totals || layers->items[end].tokens == group->tokens))
            end++;
        br_row_times sum;
        if (br_add_layer_rows(&report->results, comparison, group, end - first, &sum) && has_totals)
            br_add_summary_row(&report->summary, comparison, group, end - first, &sum);
    }
    if (report->summary.row_count > first_total)
        br_put_advice(&report->summary, first_total, comparison);
}

static bitroof_status add_comparison(roofline *job, br_comparison comparison)
{
    const br_roofline_request *request = &job->request;
    const double room_bytes = request->has_totals ? br_capacity_for_weights(&job->assessor) -
                                                        br_embedding_of(&request->model)
                                                  : NAN;
    const bitroof_status status = request->ties
                                      ? br_advise(&job->assessor, &request->layers, request->ties,
                                                  room_bytes, &comparison.advice, &job->run->error)
                                      : BITROOF_OK;
    if (status == BITROOF_OK)
        add_rows(&job->run->report, &comparison);
    free(comparison.advice.layers);
    job->comparisons++;
    return status;
}

static bitroof_status add_subject(roofline *job, const br_device *subject, int setting)
{
    const br_roofline_request *request = &job->request;
    const br_comparison comparison = {request, subject, &job->assessor,
                                      job->sweep.bench ? &job->sweep : NULL, .setting = setting};
    for (int i = 0; i < request->recipe_count; i++) {
        br_start_assessor(&job->assessor, &request->question, subject, subject->is_cpu,
                          request->recipes[i]);
        BR_TRY(add_comparison(job, comparison));
        /* A device has the same ceilings in every cache mode. */
        if (job->bench.settings[setting].cache == job->bench.settings[0].cache)
            br_add_recipe_ceilings(&job->run->report.ceilings, subject, request->recipes[i]);
    }
    return BITROOF_OK;
}

/* Rows that only a missing column tells apart would pass for one another. */
static bitroof_status check_outfile(const roofline *job, int64_t subjects)
{
    if (subjects * job->request.recipe_count == 1 || job->run->output.form != BR_FORM_TORCHAO_CSV)
        return BITROOF_OK;
    return br_invalid(&job->run->error, "--outfile: torchao's CSV has no column for the recipe or "
                                        "the device; give one of each, or use --output FILE.csv");
}

static bitroof_status predict(roofline *job)
{
    br_run *run = job->run;
    br_devices *devices = &job->devices;
    BR_TRY(br_refuse_flags(run->arguments, br_timing_flags, "applies only with --measure"));
    BR_TRY(br_refuse_flags(run->arguments, br_gemm_flags, "applies only with --measure"));
    BR_TRY(br_open_devices(&run->arguments->options.target, BR_DEVICE_LIST, devices, &run->error));
    BR_TRY(select_layers(job, false));
    BR_TRY(br_load_roofs(devices, &run->error));
    BR_TRY(check_outfile(job, devices->count));
    snprintf(run->title, sizeof run->title, "%.200s on %s", subject_label(job),
             devices->description);
    for (int device = 0; device < devices->count; device++)
        BR_TRY(add_subject(job, &devices->items[device], 0));
    return br_share_results(run);
}

static bitroof_status plan_sweep(roofline *job)
{
    const br_roofline_request *request = &job->request;
    const br_device_info *device = br_bench_device(&job->bench);
    job->sweep.bench = &job->bench;
    for (int recipe = 0; recipe < request->recipe_count; recipe++) {
        BR_TRY(br_blame_argument(
            job->run->arguments, "recipe",
            br_check_recipe_device(request->recipes[recipe], device, &job->run->error)));
        for (int64_t i = 0; i < request->layers.count; i++) {
            const br_layer_case layer =
                br_case_of(&request->question, request->recipes[recipe], &request->layers.items[i]);
            BR_TRY(br_add_layer_case(&job->sweep, &layer));
        }
    }
    return BITROOF_OK;
}

static bitroof_status add_measured_rows(void *user)
{
    roofline *job = user;
    const br_bench *bench = &job->bench;
    job->comparisons = 0;
    for (int setting = 0; setting < bench->setting_count; setting++) {
        const br_device *target = bench->settings[setting].device;
        BR_TRY(add_subject(job, target, setting));
    }
    return BITROOF_OK;
}

static bitroof_status measure(roofline *job)
{
    br_run *run = job->run;
    br_bench *bench = &job->bench;
    const char *device = br_value(run->arguments, "device");
    if (device && strchr(device, ','))
        return br_invalid(&run->error, "--measure takes one --device: cpu or cuda");
    BR_TRY(br_open_bench(run, bench));
    BR_TRY(select_layers(job, !br_bench_is_on_gpu(bench)));
    br_set_bench_title(bench, subject_label(job));
    BR_TRY(check_outfile(job, bench->setting_count));
    BR_TRY(plan_sweep(job));
    bench->ledger.maker = (br_row_maker){job, add_measured_rows};
    return br_run_layer_sweep(&job->sweep, job->request.layers.count * bench->setting_count *
                                               job->request.recipe_count);
}

static bitroof_status run_job(roofline *job)
{
    br_run *run = job->run;
    BR_TRY(br_read_request(run->arguments, &job->request));
    BR_TRY(br_value(run->arguments, "measure") ? measure(job) : predict(job));
    if (job->comparisons > 1)
        br_rank_summary(&run->report.summary, job->comparisons);
    return BITROOF_OK;
}

static bitroof_status run_roofline(br_run *run)
{
    roofline *job = calloc(1, sizeof *job);
    if (!job)
        return br_no_memory(&run->error);
    job->run = run;
    const bitroof_status status = run_job(job);
    br_free_layer_sweep(&job->sweep);
    br_close_bench(&job->bench);
    br_close_devices(&job->devices);
    br_free_layers(&job->request.layers);
    free(job->request.ties);
    free(job);
    return status;
}

const br_command br_roofline_command = {
    .name = "roofline",
    .summary = "Predict, and measure, what low precision buys for each linear layer",
    .usage = "(--model MODEL | --shapes SET | --M M,.. --K K,.. --N N,..) [FLAGS]",
    .examples =
        (const char *const[]){
            "roofline --model llama-3.1-8b --device h100-sxm",
            "roofline --model llama-3.1-70b --tp 4 --fuse-layers --before auto --device h200",
            "roofline --model qwen3-32b --M 16 --recipe rowwise,nvfp4 --device h100-sxm,b200",
            "roofline --shapes llama --mode training --recipe tensorwise --device h100-sxm",
            "roofline --model qwen3-0.6b --M 1,16 --measure", NULL},
    .flags = (const br_flag *const[]){br_shape_flags, br_roofline_flags, br_convolution_flags,
                                      br_cpu_flags, br_measure_flags, br_gemm_flags,
                                      br_verbose_flags, br_output_flags, NULL},
    .aliases = (const br_alias *const[]){br_shape_aliases, br_roofline_aliases, NULL},
    .run = run_roofline,
    .print = br_print_roofline,
    .conclude = br_conclude_roofline};
