#include "ops/validate.h"

#include <bitroof/gemm.h>
#include <inttypes.h>

enum { FACTORS = BR_FAMILY_WIDE | BR_FAMILY_FP8 | BR_FAMILY_FP4 | BR_FAMILY_INT8 };

static const br_role x_role = {"x", FACTORS, BR_SCALED_OR_NOT, false};
static const br_role w_role = {"w", FACTORS, BR_SCALED_OR_NOT, false};
static const br_role bias_role = {"bias", BR_FAMILY_WIDE, BR_UNSCALED, false};
static const br_role y_role = {"y", BR_FAMILY_WIDE, BR_UNSCALED, true};

static const bitroof_gemm_options default_options = {.size = sizeof default_options};

void bitroof_gemm_options_init(bitroof_gemm_options *options, size_t size)
{
    br_init_options(options, size, &default_options, sizeof default_options);
}

static bitroof_status check_factor(br_error *error, const br_role *role,
                                   const bitroof_matrix *matrix, br_operand *operand)
{
    BR_TRY(br_check_matrix(error, role, matrix, operand));
    if (!matrix->scales)
        return BITROOF_OK;
    const int64_t down = matrix->block_rows, along = matrix->block_cols;
    const bool known = matrix->scale_format != BITROOF_FP32 ? down == 1
                       : along == BITROOF_WHOLE_AXIS ? down == 1 || down == BITROOF_WHOLE_AXIS
                                                     : along == 128 && (down == 1 || down == 128);
    if (!known)
        return br_invalid(error,
                          "%s: scales must cover the tensor, a row, 1 x 128, 128 x 128, or an MX "
                          "or NVFP4 block along K",
                          role->name);
    if (along != BITROOF_WHOLE_AXIS && matrix->cols % along)
        return br_invalid(error,
                          "%s: K is %" PRId64 ", which is not a multiple of the block's %" PRId64,
                          role->name, matrix->cols, along);
    return BITROOF_OK;
}

static bitroof_status check_bias(br_error *error, const bitroof_matrix *matrix, const br_operand *y,
                                 br_view *bias)
{
    br_operand checked;
    BR_TRY(br_check_matrix(error, &bias_role, matrix, &checked));
    if (matrix->rows != 1 || matrix->cols != y->values.cols)
        return br_invalid(error, "bias: is %" PRId64 " x %" PRId64 ", but must be 1 x %" PRId64,
                          matrix->rows, matrix->cols, y->values.cols);
    *bias = checked.values;
    return br_check_apart(error, "bias and y", &checked, y);
}

static bitroof_status check_shapes(br_error *error, const br_view *x, const br_view *w,
                                   const br_view *y)
{
    if (w->cols != x->cols)
        return br_invalid(error, "w: has %" PRId64 " columns, but x has %" PRId64 "; w is N x K",
                          w->cols, x->cols);
    if (y->rows != x->rows || y->cols != w->rows)
        return br_invalid(error,
                          "y: is %" PRId64 " x %" PRId64 ", but must be %" PRId64 " x %" PRId64,
                          y->rows, y->cols, x->rows, w->rows);
    return BITROOF_OK;
}

bitroof_status bitroof_gemm(bitroof_context *context, const bitroof_matrix *x,
                            const bitroof_matrix *w, const bitroof_matrix *y,
                            const bitroof_gemm_options *given)
{
    BR_TRY(br_check_context(context));
    br_error *error = &context->error;
    bitroof_gemm_options options = default_options;
    BR_TRY(br_read_options(error, given, &options, sizeof options));
    br_product product = {.fast_accum = options.fast_accum};
    br_operand result;
    BR_TRY(check_factor(error, &x_role, x, &product.x));
    BR_TRY(check_factor(error, &w_role, w, &product.w));
    BR_TRY(br_check_matrix(error, &y_role, y, &result));
    product.y = result.values;
    BR_TRY(check_shapes(error, &product.x.values, &product.w.values, &product.y));
    if (br_sums_integers(&product) && x->cols > BR_MAX_INT8_DEPTH)
        return br_invalid(error,
                          "x: K is %" PRId64 ", but int8 products are summed exactly only up to %d",
                          x->cols, BR_MAX_INT8_DEPTH);
    if (options.bias)
        BR_TRY(check_bias(error, options.bias, &result, &product.bias));
    BR_TRY(br_check_apart(error, "x and y", &product.x, &result));
    BR_TRY(br_check_apart(error, "w and y", &product.w, &result));
    return y->rows == 0 || y->cols == 0 ? BITROOF_OK : context->backend->gemm(context, &product);
}
