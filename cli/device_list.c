#include "cli/device_list.h"

#include "core/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bitroof_status add_device(br_device_list *list, const char *typed, size_t length,
                                 br_error *error)
{
    if (length == 0)
        return br_invalid(error, "--device: the list has an empty item");
    if (list->count == BR_MAX_LISTED_DEVICES)
        return br_invalid(error, "--device: more than %d devices", BR_MAX_LISTED_DEVICES);
    br_listed_device *device = calloc(1, sizeof *device);
    if (!device)
        return br_no_memory(error);
    list->items[list->count++] = device;
    device->typed = strndup(typed, length);
    if (!device->typed)
        return br_no_memory(error);
    for (int i = 0; i + 1 < list->count; i++)
        if (br_same_name(list->items[i]->typed, device->typed))
            return br_invalid(error, "--device: %s is listed twice", device->typed);
    return BITROOF_OK;
}

/* A file's name may hold a comma. */
static bitroof_status split(const char *typed, br_device_list *list, br_error *error)
{
    const char *separators = access(typed, F_OK) == 0 ? "" : ",";
    for (;; typed++) {
        typed += strspn(typed, " ");
        const size_t length = strcspn(typed, separators);
        BR_TRY(add_device(list, typed, length, error));
        typed += length;
        if (!*typed)
            return BITROOF_OK;
    }
}

static bool is_preset(const br_listed_device *device)
{
    return br_find_name(BR_NAMES(br_presets), device->typed) >= 0;
}

/* As if it were the only one, except that a preset may leave a CPU's flags to the others. */
static bitroof_status open_device(const br_arguments *arguments, br_listed_device *device,
                                  bool only_presets)
{
    br_target_options alone = arguments->options.target;
    alone.device = device->typed;
    if (is_preset(device) && !only_presets)
        alone.isas.count = alone.threads.count = 0;
    return br_names_local_device(device->typed)
               ? br_open_targets(&alone, &device->targets, arguments->error)
               : br_subjects_of_options(&alone, &device->subjects, arguments->error);
}

bitroof_status br_open_device_list(const br_arguments *arguments, br_device_list *list)
{
    const char *typed = br_value(arguments, "device");
    BR_TRY(split(typed ? typed : "cpu", list, arguments->error));
    bool only_presets = true;
    for (int i = 0; i < list->count; i++)
        only_presets &= is_preset(list->items[i]);
    for (int i = 0; i < list->count; i++)
        BR_TRY(open_device(arguments, list->items[i], only_presets));
    return BITROOF_OK;
}

bitroof_status br_calibrate_device_list(br_device_list *list, br_error *error)
{
    for (int i = 0; i < list->count; i++) {
        br_listed_device *device = list->items[i];
        br_subjects *subjects = &device->subjects;
        if (device->targets.count) {
            BR_TRY(br_load_roofs(&device->targets, error));
            br_subjects_of_targets(&device->targets, subjects);
        }
        /* Two files may describe devices of one name. */
        for (int entry = 0; list->count > 1 && subjects->file.count && entry < subjects->count;
             entry++)
            subjects->items[entry].label = device->typed;
        br_append_text(list->description, sizeof list->description, ", ", "%s",
                       list->count > 1 ? subjects->items[0].label : subjects->description);
    }
    return BITROOF_OK;
}

void br_close_device_list(br_device_list *list)
{
    for (int i = 0; i < list->count; i++) {
        br_close_targets(&list->items[i]->targets);
        free(list->items[i]->typed);
        free(list->items[i]);
    }
    list->count = 0;
}
