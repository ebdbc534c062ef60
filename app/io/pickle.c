#include "io/pickle.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

enum { NEWEST_PROTOCOL = 5, LONGEST_NAME = 128 };
enum { MAX_MIB = 1 }; /* a tensor takes about 100 bytes */

/* An operation adds at most one value, stack entry and memo entry, so the size bounds all three. */
typedef struct machine {
    const uint8_t *bytes;
    int64_t size, position;
    br_name_filter *is_known;
    br_pickle *pickle;
    br_pickled **stack, **memo; /* a mark on the stack is NULL */
    int64_t depth, memo_count;
    br_error *error;
} machine;

static bitroof_status take_bytes(machine *m, uint64_t count, const uint8_t **bytes)
{
    if (count > (uint64_t)(m->size - m->position))
        return br_invalid(m->error, "it ends early");
    *bytes = m->bytes + m->position;
    m->position += (int64_t)count;
    return BITROOF_OK;
}

static bitroof_status take_unsigned(machine *m, int width, uint64_t *value)
{
    const uint8_t *bytes;
    BR_TRY(take_bytes(m, (uint64_t)width, &bytes));
    *value = 0;
    for (int i = width - 1; i >= 0; i--)
        *value = *value << 8 | bytes[i];
    return BITROOF_OK;
}

static bitroof_status take_line(machine *m, char line[LONGEST_NAME])
{
    const uint8_t *start = m->bytes + m->position;
    const uint8_t *end = memchr(start, '\n', (size_t)(m->size - m->position));
    if (!end)
        return br_invalid(m->error, "it ends early");
    snprintf(line, LONGEST_NAME, "%.*s", (int)(end - start), start);
    m->position += end - start + 1;
    return BITROOF_OK;
}

static br_pickled *push_new(machine *m, br_pickled_kind kind)
{
    br_pickled *value = &m->pickle->values[m->pickle->count++];
    value->kind = kind;
    return m->stack[m->depth++] = value;
}

static bitroof_status need_operands(const machine *m, int64_t count)
{
    for (int64_t i = 1; i <= count; i++)
        if (i > m->depth || !m->stack[m->depth - i])
            return br_invalid(m->error, "an operation lacks its operands");
    return BITROOF_OK;
}

/* An operation takes `count` operands, or with TO_MARK all those above the last mark. */
enum { TO_MARK = -1 };

/* The operands stay readable until the next push. */
static bitroof_status pop_operands(machine *m, int count, br_pickled *operands)
{
    int64_t found = count == TO_MARK ? 0 : count;
    BR_TRY(need_operands(m, found));
    while (count == TO_MARK && found < m->depth && m->stack[m->depth - 1 - found])
        found++;
    if (count == TO_MARK && found == m->depth)
        return br_invalid(m->error, "an operation lacks its mark");
    *operands = (br_pickled){.count = found, .items = m->stack + m->depth - found};
    m->depth -= found + (count == TO_MARK);
    return BITROOF_OK;
}

static void extend(br_pickled *value, const br_pickled *more)
{
    if (value->count + more->count > value->capacity) {
        value->capacity = 2 * value->count + more->count;
        value->items = g_renew(br_pickled *, value->items, value->capacity);
    }
    for (int64_t i = 0; i < more->count; i++)
        value->items[value->count++] = more->items[i];
}

static bitroof_status gather(machine *m, br_pickled_kind kind, int count)
{
    br_pickled operands, value = {.kind = kind};
    BR_TRY(pop_operands(m, count, &operands));
    extend(&value, &operands);
    *push_new(m, kind) = value;
    return BITROOF_OK;
}

static bitroof_status add_items(machine *m, br_pickled_kind kind, int count)
{
    br_pickled operands;
    BR_TRY(pop_operands(m, count, &operands));
    BR_TRY(need_operands(m, 1));
    br_pickled *container = m->stack[m->depth - 1];
    if (container->kind != kind || (kind == BR_PICKLED_DICT && operands.count % 2))
        return br_invalid(m->error, "items are added to something that cannot hold them");
    extend(container, &operands);
    return BITROOF_OK;
}

/* The operations follow. Each gets the number in its row of the table. */

static bitroof_status check_protocol(machine *m, int width)
{
    uint64_t protocol;
    BR_TRY(take_unsigned(m, width, &protocol));
    if (protocol > NEWEST_PROTOCOL)
        return br_invalid(m->error, "protocol %d is unknown; save it with pickle_protocol=2",
                          (int)protocol);
    return BITROOF_OK;
}

static bitroof_status skip(machine *m, int width)
{
    const uint8_t *bytes;
    return take_bytes(m, (uint64_t)width, &bytes);
}

static bitroof_status push_other(machine *m, int width)
{
    push_new(m, BR_PICKLED_OTHER);
    return skip(m, width);
}

static bitroof_status push_constant(machine *m, int value)
{
    push_new(m, BR_PICKLED_INTEGER)->integer = value;
    return BITROOF_OK;
}

static bitroof_status push_unsigned(machine *m, int width)
{
    uint64_t value;
    BR_TRY(take_unsigned(m, width, &value));
    return push_constant(m, (int)value);
}

static bitroof_status push_signed(machine *m, int width)
{
    uint64_t bits;
    BR_TRY(take_unsigned(m, width, &bits));
    const uint64_t sign = width ? UINT64_C(1) << (8 * width - 1) : 0;
    push_new(m, BR_PICKLED_INTEGER)->integer = (int64_t)((bits ^ sign) - sign);
    return BITROOF_OK;
}

static bitroof_status push_long(machine *m, int width)
{
    uint64_t length;
    BR_TRY(take_unsigned(m, width, &length));
    return length > sizeof(int64_t) ? push_other(m, (int)length) : push_signed(m, (int)length);
}

static bitroof_status push_decimal(machine *m, int base)
{
    char line[LONGEST_NAME], *end;
    BR_TRY(take_line(m, line));
    errno = 0;
    const int64_t value = strtoll(line, &end, base);
    push_new(m, errno || end == line ? BR_PICKLED_OTHER : BR_PICKLED_INTEGER)->integer = value;
    return BITROOF_OK;
}

static bitroof_status push_text(machine *m, int width)
{
    uint64_t length;
    const uint8_t *bytes;
    BR_TRY(take_unsigned(m, width, &length));
    BR_TRY(take_bytes(m, length, &bytes));
    push_new(m, BR_PICKLED_TEXT)->text = g_strndup((const char *)bytes, length);
    return BITROOF_OK;
}

static bitroof_status push_bytes(machine *m, int width)
{
    uint64_t length;
    const uint8_t *bytes;
    BR_TRY(take_unsigned(m, width, &length));
    push_new(m, BR_PICKLED_OTHER);
    return take_bytes(m, length, &bytes);
}

static bitroof_status push_name(machine *m, int operand_count)
{
    char parts[2][LONGEST_NAME], name[2 * LONGEST_NAME];
    br_pickled operands;
    BR_TRY(pop_operands(m, operand_count, &operands));
    for (int i = 0; i < 2; i++) {
        if (operands.count == 0)
            BR_TRY(take_line(m, parts[i]));
        else if (operands.items[i]->kind == BR_PICKLED_TEXT)
            snprintf(parts[i], sizeof parts[i], "%s", operands.items[i]->text);
        else
            return br_invalid(m->error, "a name is not text");
    }
    snprintf(name, sizeof name, "%s.%s", parts[0], parts[1]);
    if (!m->is_known(name))
        return br_invalid(m->error,
                          "it refers to %s, and bitroof runs no code from a file; save only "
                          "tensors, in a tuple, a list or a dict",
                          name);
    push_new(m, BR_PICKLED_NAME)->text = g_strdup(name);
    return BITROOF_OK;
}

static bitroof_status push_mark(machine *m, int count)
{
    for (int i = 0; i < count; i++)
        m->stack[m->depth++] = NULL;
    return BITROOF_OK;
}

static bitroof_status discard(machine *m, int count)
{
    br_pickled operands;
    return pop_operands(m, count, &operands);
}

static bitroof_status make_sequence(machine *m, int count)
{
    return gather(m, BR_PICKLED_SEQUENCE, count);
}

static bitroof_status make_dict(machine *m, int count)
{
    return gather(m, BR_PICKLED_DICT, count);
}

static bitroof_status make_stored(machine *m, int count)
{
    return gather(m, BR_PICKLED_STORED, count);
}

/* An OrderedDict is pickled as a call without arguments, and then filled like any dict. */
static bitroof_status make_call(machine *m, int count)
{
    BR_TRY(gather(m, BR_PICKLED_CALL, count));
    br_pickled *call = m->stack[m->depth - 1];
    const br_pickled *callee = call->items[0], *arguments = call->items[1];
    if (callee->kind != BR_PICKLED_NAME || arguments->kind != BR_PICKLED_SEQUENCE)
        return br_invalid(m->error, "a call lacks its function or its arguments");
    if (strcmp(callee->text, "collections.OrderedDict") == 0 && arguments->count == 0) {
        call->kind = BR_PICKLED_DICT;
        call->count = 0;
    }
    return BITROOF_OK;
}

static bitroof_status append(machine *m, int count)
{
    return add_items(m, BR_PICKLED_SEQUENCE, count);
}

static bitroof_status set_items(machine *m, int count)
{
    return add_items(m, BR_PICKLED_DICT, count);
}

/* Without a width, the key is the next free one. */
static bitroof_status remember(machine *m, int width)
{
    uint64_t key = (uint64_t)m->memo_count;
    if (width)
        BR_TRY(take_unsigned(m, width, &key));
    BR_TRY(need_operands(m, 1));
    if (key >= (uint64_t)m->size)
        return br_invalid(m->error, "memo key %" PRIu64 " is out of range", key);
    m->memo_count += !m->memo[key];
    m->memo[key] = m->stack[m->depth - 1];
    return BITROOF_OK;
}

static bitroof_status recall(machine *m, int width)
{
    uint64_t key;
    BR_TRY(take_unsigned(m, width, &key));
    if (key >= (uint64_t)m->size || !m->memo[key])
        return br_invalid(m->error, "memo key %" PRIu64 " was never set", key);
    m->stack[m->depth++] = m->memo[key];
    return BITROOF_OK;
}

static bitroof_status stop(machine *m, int count)
{
    br_pickled operands;
    BR_TRY(pop_operands(m, count, &operands));
    m->pickle->root = operands.items[0];
    return BITROOF_OK;
}

/* The names are those of Python's pickletools. */
static const struct {
    bitroof_status (*run)(machine *, int);
    int number;
} operations[256] = {
    [0x80] = {check_protocol, 1},     /* PROTO */
    [0x95] = {skip, 8},               /* FRAME */
    ['N'] = {push_other, 0},          /* NONE */
    ['G'] = {push_other, 8},          /* BINFLOAT */
    [0x88] = {push_constant, 1},      /* NEWTRUE */
    [0x89] = {push_constant, 0},      /* NEWFALSE */
    ['K'] = {push_unsigned, 1},       /* BININT1 */
    ['M'] = {push_unsigned, 2},       /* BININT2 */
    ['J'] = {push_signed, 4},         /* BININT */
    [0x8A] = {push_long, 1},          /* LONG1 */
    ['I'] = {push_decimal, 10},       /* INT */
    ['L'] = {push_decimal, 10},       /* LONG */
    [0x8C] = {push_text, 1},          /* SHORT_BINUNICODE */
    ['X'] = {push_text, 4},           /* BINUNICODE */
    ['C'] = {push_bytes, 1},          /* SHORT_BINBYTES */
    ['B'] = {push_bytes, 4},          /* BINBYTES */
    ['c'] = {push_name, 0},           /* GLOBAL */
    [0x93] = {push_name, 2},          /* STACK_GLOBAL */
    ['('] = {push_mark, 1},           /* MARK */
    ['b'] = {discard, 1},             /* BUILD, which sets attributes */
    [')'] = {make_sequence, 0},       /* EMPTY_TUPLE */
    [']'] = {make_sequence, 0},       /* EMPTY_LIST */
    [0x85] = {make_sequence, 1},      /* TUPLE1 */
    [0x86] = {make_sequence, 2},      /* TUPLE2 */
    [0x87] = {make_sequence, 3},      /* TUPLE3 */
    ['t'] = {make_sequence, TO_MARK}, /* TUPLE */
    ['}'] = {make_dict, 0},           /* EMPTY_DICT */
    ['Q'] = {make_stored, 1},         /* BINPERSID */
    ['R'] = {make_call, 2},           /* REDUCE */
    ['a'] = {append, 1},              /* APPEND */
    ['e'] = {append, TO_MARK},        /* APPENDS */
    ['s'] = {set_items, 2},           /* SETITEM */
    ['u'] = {set_items, TO_MARK},     /* SETITEMS */
    [0x94] = {remember, 0},           /* MEMOIZE */
    ['q'] = {remember, 1},            /* BINPUT */
    ['r'] = {remember, 4},            /* LONG_BINPUT */
    ['h'] = {recall, 1},              /* BINGET */
    ['j'] = {recall, 4},              /* LONG_BINGET */
    ['.'] = {stop, 1},                /* STOP */
};

static bitroof_status step(machine *m)
{
    uint64_t code;
    BR_TRY(take_unsigned(m, 1, &code));
    if (!operations[code].run)
        return br_invalid(m->error, "unknown pickle operation 0x%02X", (unsigned)code);
    return operations[code].run(m, operations[code].number);
}

bitroof_status br_parse_pickle(const uint8_t *bytes, int64_t size, br_name_filter *is_known,
                               br_pickle *pickle, br_error *error)
{
    *pickle = (br_pickle){0};
    if (size > MAX_MIB * BR_MIB)
        return br_invalid(error,
                          "its pickle is larger than the limit of %d MiB; save the values as "
                          "tensors, not as lists",
                          MAX_MIB);
    g_autofree br_pickled **stack = g_new0(br_pickled *, size + 1);
    g_autofree br_pickled **memo = g_new0(br_pickled *, size + 1);
    pickle->values = g_new0(br_pickled, size + 1);
    machine m = {bytes, size, .is_known = is_known, pickle, stack, memo, .error = error};
    while (!pickle->root) {
        const int64_t start = m.position;
        if (step(&m) != BITROOF_OK) {
            br_error_prefix(error, "byte %" PRId64 " of the pickle", start);
            return BITROOF_INVALID_ARGUMENT;
        }
    }
    return BITROOF_OK;
}

void br_free_pickle(br_pickle *pickle)
{
    for (int64_t i = 0; i < pickle->count; i++) {
        g_free(pickle->values[i].text);
        g_free(pickle->values[i].items);
    }
    g_free(pickle->values);
    *pickle = (br_pickle){0};
}
