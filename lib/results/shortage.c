#include "results/shortage.h"

#include <stdatomic.h>

static atomic_bool noted;

void br_note_shortage(void)
{
    noted = true;
}

bool br_had_shortage(void)
{
    return noted;
}
