#include "io/list.h"

#include "io/number.h"

#include <glib.h>

bool br_list_has(const br_list *list, int64_t item)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == item)
            return true;
    return false;
}

static bitroof_status append(br_list *list, int64_t item, bool repeats, br_error *error)
{
    if (!repeats && br_list_has(list, item))
        return BITROOF_OK;
    if (list->count == BR_MAX_LIST)
        return br_invalid(error, "has more than %d values", BR_MAX_LIST);
    list->items[list->count++] = item;
    return BITROOF_OK;
}

bitroof_status br_parse_list(const char *text, br_names names, const char *what, bool repeats,
                             br_list *list, br_error *error)
{
    for (list->count = 0; text;) {
        text += strspn(text, " ");
        g_autofree char *item = g_strndup(text, strcspn(text, ","));
        int64_t size = 0;
        int index = 0;
        /* 1,024 would otherwise be read as 1 and 24. */
        if (!what && list->count > 0 && item[0] == '0' && strspn(item, "0123456789") == 3)
            return br_invalid(error, "commas separate values, so write sizes without them");
        BR_TRY(what ? br_choose_name(names, what, item, &index, error)
                    : br_parse_size(item, &size, error));
        BR_TRY(append(list, what ? index : size, repeats, error));
        text = strchr(text, ',');
        text = text ? text + 1 : NULL;
    }
    return BITROOF_OK;
}
