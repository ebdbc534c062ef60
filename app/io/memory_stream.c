#include "io/memory_stream.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct memory {
    char **text;
    size_t *size, capacity;
    bool ran_out;
} memory;

static ssize_t append(void *cookie, const char *bytes, size_t count)
{
    memory *self = cookie;
    const size_t size = *self->size + count;
    if (!self->ran_out && size >= self->capacity) {
        self->capacity = size + size / 2 + 1;
        char *grown = realloc(*self->text, self->capacity);
        if (!grown)
            free(*self->text);
        *self->text = grown;
        self->ran_out = !grown;
    }
    if (self->ran_out)
        return 0;
    memcpy(*self->text + *self->size, bytes, count);
    (*self->text)[size] = '\0';
    *self->size = size;
    return (ssize_t)count;
}

static int finish(void *cookie)
{
    memory *self = cookie;
    append(self, "", 0); /* nothing may have been written */
    const bool ran_out = self->ran_out;
    free(self);
    return ran_out ? EOF : 0;
}

FILE *br_open_memory_stream(char **text, size_t *size)
{
    *text = NULL;
    *size = 0;
    memory *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (memory){.text = text, .size = size};
    FILE *stream =
        fopencookie(self, "w", (cookie_io_functions_t){.write = append, .close = finish});
    if (!stream)
        free(self);
    return stream;
}
