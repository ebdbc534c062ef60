#include "results/characters.h"

#include <stdio.h>
#include <string.h>

int br_decode_utf8(const char *text, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *at = (const uint8_t *)text;
    *character = at[0];
    if (at[0] < 0x80)
        return 1;
    const int length = __builtin_clz(~((uint32_t)at[0] << 24));
    if (length < 2 || length > 4)
        return 0;
    uint32_t value = at[0] & (0x7Fu >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (at[i] & 0x3F);
    }
    if (value < least[length] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *character = value;
    return length;
}

bool br_is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

int br_show_character(const char *text, char shown[BR_SHOWN_BYTES])
{
    uint32_t character;
    const int length = br_decode_utf8(text, &character);
    if (length == 0 || br_is_control(character)) {
        snprintf(shown, BR_SHOWN_BYTES, character < 0x100 ? "\\x%02x" : "\\u%04x", character);
        return length ? length : 1;
    }
    memcpy(shown, text, (size_t)length);
    shown[length] = '\0';
    return length;
}
