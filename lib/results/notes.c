#include "results/notes.h"

#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void br_add_note(br_notes *notes, const char *format, ...)
{
    char note[sizeof notes->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (!strstr(notes->text, note))
        br_append_text(notes->text, sizeof notes->text, BR_NOTE_SEPARATOR, "%s", note);
}
