#include "report/chrome_trace.h"

#include "core/array.h"

#include <inttypes.h>

void br_add_event(br_timeline *timeline, br_event event)
{
    br_event *events =
        br_with_room(timeline->events, timeline->count, &timeline->capacity, sizeof *events);
    timeline->out_of_memory |= !events;
    if (!events)
        return;
    timeline->events = events;
    timeline->events[timeline->count++] = event;
}

void br_write_chrome_trace(FILE *stream, const br_timeline *timeline, int process)
{
    fputs("{\"displayTimeUnit\": \"ms\", \"traceEvents\": [", stream);
    for (int64_t i = 0; i < timeline->count; i++) {
        const br_event *event = &timeline->events[i];
        fprintf(stream,
                "%s\n{\"name\": \"%s\", \"cat\": \"kernel\", \"ph\": \"X\", \"pid\": %d, "
                "\"tid\": %d, \"ts\": %.3f, \"dur\": %.3f, \"args\": {\"dtype\": \"%s\", "
                "\"isa\": \"%s\", \"threads\": %d, \"cache\": \"%s\", \"passes\": %" PRId64 "}}",
                i ? "," : "", event->name, process, event->track,
                1e6 * (event->start_s - timeline->events[0].start_s), 1e6 * event->seconds,
                event->dtype, event->isa, event->threads, event->cache, event->passes);
    }
    fputs("\n]}\n", stream);
}
