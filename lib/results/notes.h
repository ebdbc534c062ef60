/* A row's `notes`: remarks with "; " between them. */
#ifndef BR_RESULTS_NOTES_H
#define BR_RESULTS_NOTES_H

#define BR_NOTE_SEPARATOR "; "

typedef struct br_notes {
    char text[512];
} br_notes;

/* Adds a note, unless it is there already. */
__attribute__((format(printf, 2, 3))) void br_add_note(br_notes *notes, const char *format, ...);

#endif
