#include "cli/capture.h"

#include "results/shortage.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char *read_all(int file)
{
    const off_t size = lseek(file, 0, SEEK_END);
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    if (!text && size >= 0)
        br_note_shortage();
    if (text && pread(file, text, (size_t)size, 0) != size)
        *text = '\0';
    return text;
}

/* Only the descriptor of stdout can be replaced portably, and not the stream. */
static char *print_into(int file, void (*print)(const br_run *), const br_run *run)
{
    const int real = dup(STDOUT_FILENO);
    if (real < 0)
        return NULL;
    char *text = NULL;
    if (dup2(file, STDOUT_FILENO) >= 0) {
        print(run);
        text = fflush(stdout) == 0 ? read_all(file) : NULL;
        clearerr(stdout);
        dup2(real, STDOUT_FILENO);
    }
    close(real);
    return text;
}

char *br_capture_text(void (*print)(const br_run *), const br_run *run)
{
    if (!print || fflush(stdout) != 0 || ferror(stdout))
        return NULL;
    const int file = memfd_create("text", MFD_CLOEXEC);
    if (file < 0)
        return NULL;
    char *text = file == STDOUT_FILENO ? NULL : print_into(file, print, run);
    close(file);
    return text;
}
