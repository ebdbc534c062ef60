#include "io/pt_tensor.h"

#include "io/number.h"

#include <glib.h>
#include <inttypes.h>

#define TENSOR ("torch._utils." BR_REBUILD_TENSOR)
#define PARAMETER "torch._utils._rebuild_parameter"

/* The arguments of TENSOR. One more would ask for a negated or conjugate view. */
enum { STORAGE, OFFSET, SHAPE, STRIDES, REQUIRES_GRAD, HOOKS, ARGUMENT_COUNT };

const struct br_pt_type_info br_pt_types[] = {
    [BR_PT_INT64] = {"LongStorage", 8},    [BR_PT_INT32] = {"IntStorage", 4},
    [BR_PT_INT16] = {"ShortStorage", 2},   [BR_PT_INT8] = {"CharStorage", 1},
    [BR_PT_UINT8] = {"ByteStorage", 1},    [BR_PT_FLOAT64] = {"DoubleStorage", 8},
    [BR_PT_FLOAT32] = {"FloatStorage", 4},
};

bool br_is_pt_name(const char *name)
{
    static const char *const names[] = {TENSOR, PARAMETER, "torch.Size", "collections.OrderedDict",
                                        NULL};
    return g_strv_contains(names, name) ||
           (g_str_has_prefix(name, "torch.") && g_str_has_suffix(name, "Storage"));
}

/* NULL unless the value is a call of that function. */
static const br_pickled *arguments_of(const br_pickled *value, const char *function)
{
    return value->kind == BR_PICKLED_CALL && strcmp(value->items[0]->text, function) == 0
               ? value->items[1]
               : NULL;
}

static const br_pickled *tensor_arguments(const br_pickled *value)
{
    const br_pickled *wrapped = arguments_of(value, PARAMETER);
    return arguments_of(wrapped && wrapped->count ? wrapped->items[0] : value, TENSOR);
}

int64_t br_pt_rank(const br_pickled *value)
{
    const br_pickled *arguments = tensor_arguments(value);
    return arguments && arguments->count > SHAPE ? arguments->items[SHAPE]->count : -1;
}

static bool take_size(const br_pickled *value, int64_t *size)
{
    *size = value->integer;
    return value->kind == BR_PICKLED_INTEGER && *size >= 0 && *size <= BR_MAX_SIZE;
}

static bool take_sizes(const br_pickled *value, int count, int64_t *sizes)
{
    bool valid = value->kind == BR_PICKLED_SEQUENCE && value->count == count;
    for (int i = 0; valid && i < count; i++)
        valid = take_size(value->items[i], &sizes[i]);
    return valid;
}

/* The id is ("storage", class, key, device, elements). The device makes no difference. */
static bitroof_status take_storage(const br_pickled *value, br_pt_tensor *tensor, br_error *error)
{
    const br_pickled *id = value->kind == BR_PICKLED_STORED ? value->items[0] : NULL;
    if (!id || id->kind != BR_PICKLED_SEQUENCE || id->count != 5 ||
        id->items[1]->kind != BR_PICKLED_NAME || id->items[2]->kind != BR_PICKLED_TEXT ||
        !take_size(id->items[4], &tensor->storage_count))
        return br_invalid(error, "its storage is not described as torch.save does");
    tensor->storage = id->items[2]->text;
    const char *name = id->items[1]->text;
    for (tensor->type = 0; tensor->type < BR_PT_TYPE_COUNT; tensor->type++)
        if (strcmp(strchr(name, '.') + 1, br_pt_types[tensor->type].storage) == 0)
            return BITROOF_OK;
    return br_invalid(error, "%s cannot hold them; save them as int32 or int64", name);
}

static bitroof_status count_elements(br_pt_tensor *tensor, br_error *error)
{
    int64_t last = tensor->offset;
    tensor->count = 1;
    for (int i = 0; i < tensor->rank; i++) {
        tensor->count = br_size_product(tensor->count, tensor->shape[i]);
        last =
            br_size_sum(last, br_size_product(br_max(tensor->shape[i] - 1, 0), tensor->strides[i]));
    }
    if (tensor->count > BR_MAX_SIZE)
        return br_invalid(error, "the tensor has more than 2^40 elements");
    if (tensor->count && last >= tensor->storage_count)
        return br_invalid(error, "the tensor reaches element %" PRId64 " of a storage of %" PRId64,
                          last, tensor->storage_count);
    return BITROOF_OK;
}

bitroof_status br_as_pt_tensor(const br_pickled *value, br_pt_tensor *tensor, br_error *error)
{
    const br_pickled *arguments = tensor_arguments(value);
    if (!arguments || arguments->count != ARGUMENT_COUNT)
        return br_invalid(error, "not a plain tensor");
    br_pickled *const *items = arguments->items;
    if (items[SHAPE]->count > BR_MAX_PT_RANK)
        return br_invalid(error, "the tensor has more than %d axes", BR_MAX_PT_RANK);
    *tensor = (br_pt_tensor){.rank = (int)items[SHAPE]->count};
    BR_TRY(take_storage(items[STORAGE], tensor, error));
    if (!take_size(items[OFFSET], &tensor->offset) ||
        !take_sizes(items[SHAPE], tensor->rank, tensor->shape) ||
        !take_sizes(items[STRIDES], tensor->rank, tensor->strides))
        return br_invalid(error, "the tensor's offset, shape or strides are not valid sizes");
    return count_elements(tensor, error);
}
