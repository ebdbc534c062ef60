#include "fuzz.h"

#include "predict/device_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static br_device_file device;
    br_error error = {""};
    if (succeeds(br_read_device_file(as_file("device.json", data, size), &device, &error),
                 &error)) {
        const br_roofs *best = br_find_roofs(&device, NULL, 0);
        require(best, &error);
        br_find_fit(&device, best);
    }
    return 0;
}
