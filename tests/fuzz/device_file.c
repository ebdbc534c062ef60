#include "fuzz.h"

#include "predict/device_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_auto(br_devices) device = {0};
    br_error error = {""};
    if (succeeds(br_read_device_file(as_file("device.json", data, size), &device, &error),
                 &error)) {
        const br_device *best = br_find_device(&device, NULL, 0);
        require(best, &error);
    }
    return 0;
}
