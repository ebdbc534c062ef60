#include "cli/subjects.h"

#include "cli/command.h"

static br_subject subject_of_roofs(const br_roofs *roofs, bool is_gpu, const char *id)
{
    br_subject subject = {br_device_from_roofs(roofs, is_gpu),
                          id,
                          roofs->isa[0] ? roofs->isa : NULL,
                          roofs->threads,
                          !is_gpu,
                          NULL};
    subject.device.id = id;
    return subject;
}

/* A GPU that has a preset is predicted by it, so that the figures are those of a run without one.
 */
void br_subjects_of_targets(const br_targets *targets, br_subjects *subjects)
{
    for (subjects->count = 0; subjects->count < targets->count; subjects->count++) {
        const br_target *target = &targets->items[subjects->count];
        const br_device_info *device = br_device_of(target->context);
        const br_device *preset = br_match_preset(device->processors, device->nominal_bytes_per_s);
        br_subject *subject = &subjects->items[subjects->count];
        *subject = subject_of_roofs(&target->roofs, br_is_gpu(device), device->id);
        subject->device.capacity_bytes = (double)br_device_available_bytes(target->context);
        if (preset) {
            subject->device = *preset;
            subject->device.id = device->id;
            subject->preset = preset->id;
        }
        subject->device.fit = target->fit;
    }
    br_describe_targets(targets, subjects->description, sizeof subjects->description);
}

static bitroof_status add_file_entry(const char *path, const char *isa, int threads,
                                     br_subjects *subjects, br_error *error)
{
    const br_roofs *roofs = br_find_roofs(&subjects->file, isa, threads);
    if (!roofs)
        return br_invalid(error, "%s has no roofs for that --isa and --threads", path);
    if (br_check_plausible(roofs, subjects->file.is_gpu, error) != BITROOF_OK) {
        br_error_prefix(error, "--device: %s: roofs[%td]", path, roofs - subjects->file.roofs);
        return BITROOF_INVALID_ARGUMENT;
    }
    br_subject *subject = &subjects->items[subjects->count++];
    *subject = subject_of_roofs(roofs, subjects->file.is_gpu, subjects->file.name);
    subject->device.capacity_bytes = subjects->file.capacity_bytes;
    subject->device.fit = br_find_fit(&subjects->file, roofs);
    return BITROOF_OK;
}

static bitroof_status choose_from_file(const br_target_options *options, const char *path,
                                       br_subjects *subjects, br_error *error)
{
    const br_list *isas = &options->isas, *threads = &options->threads;
    BR_TRY(br_blame(error, "--device", br_read_device_file(path, &subjects->file, error)));
    BR_TRY(br_check_cpu_options(options, true, error));
    for (int i = 0; i < br_max(isas->count, 1); i++)
        for (int t = 0; t < br_max(threads->count, 1); t++)
            BR_TRY(add_file_entry(path, isas->count ? br_isa_names[isas->items[i]] : NULL,
                                  threads->count ? (int)threads->items[t] : 0, subjects, error));
    const br_subject *only = subjects->count == 1 ? &subjects->items[0] : NULL;
    const int length =
        snprintf(subjects->description, sizeof subjects->description, "%s", subjects->file.name);
    if (only && only->isa && only->threads)
        snprintf(subjects->description + length, sizeof subjects->description - (size_t)length,
                 ", %s, %d thread%s", only->isa, only->threads, only->threads > 1 ? "s" : "");
    return BITROOF_OK;
}

bitroof_status br_subjects_of_options(const br_target_options *options, br_subjects *subjects,
                                      br_error *error)
{
    const char *typed = options->device;
    const char *names[2 + BR_PRESET_COUNT] = {"cpu", "cuda"};
    for (int i = 0; i < BR_PRESET_COUNT; i++)
        names[2 + i] = br_presets[i].id;
    int index;
    BR_TRY(
        br_blame(error, "--device",
                 br_choose_name_or_file(BR_NAMES(names), "device", typed, ".json", &index, error)));
    if (index < 0)
        return choose_from_file(options, typed, subjects, error);
    BR_TRY(br_check_cpu_options(options, false, error));
    subjects->items[subjects->count++] =
        (br_subject){.device = br_presets[index - 2], .label = names[index]};
    snprintf(subjects->description, sizeof subjects->description, "%s", br_presets[index - 2].name);
    return BITROOF_OK;
}
