/* Users' text, made safe to show. */
#ifndef BR_RESULTS_CHARACTERS_H
#define BR_RESULTS_CHARACTERS_H

#include "core/common.h"

enum { BR_SHOWN_BYTES = 12 };

/* Decodes one character and returns its length in bytes, or 0 where it is not valid UTF-8. */
int br_decode_utf8(const char *text, uint32_t *character);

/* Control codes, and the marks that reorder the text around them. */
bool br_is_control(uint32_t character);

/* Copies one character, or spells it as an escape. Returns the bytes of `text` that it used. */
int br_show_character(const char *text, char shown[BR_SHOWN_BYTES]);

#endif
