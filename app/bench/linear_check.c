#include "bench/linear_check.h"

#include "bench/check.h"

#include <glib.h>
#include <inttypes.h>

enum { X, W, DY };
enum { SAMPLES = 48, PIECE = 2048 /* a multiple of every block */ };

#define BF16_ROUNDING 0x1p-8

typedef struct operand {
    int tensor;
    br_way way;
} operand;

static const struct product {
    const char *name;
    operand sides[2];
} products[BR_LINEAR_PRODUCTS] = {{"y", {{X, BR_STRAIGHT}, {W, BR_STRAIGHT}}},
                                  {"dx", {{DY, BR_STRAIGHT}, {W, BR_TURNED}}},
                                  {"dw", {{DY, BR_TURNED}, {X, BR_TURNED}}}};

/* A stretch of one row of an operand. */
typedef struct line {
    int64_t row;
    br_block_scale scale; /* of the block that the stretch has reached */
    float original[PIECE];
    double multiplied[PIECE];
} line;

typedef struct checker {
    bitroof_context *context;
    const bitroof_linear_options *options;
    br_linear_inputs *inputs;
    int64_t counts[2];
    line lines[2][SAMPLES];
    struct sums {
        double multiplied, magnitude, original;
    } sums[SAMPLES][SAMPLES];
} checker;

static float rounded_to(const br_format *format, float value)
{
    return br_decode(format, br_encode(format, value, true));
}

static int64_t rows_of(br_shape shape, operand side)
{
    if (side.way == BR_STRAIGHT)
        return side.tensor == W ? shape.n : shape.m;
    return side.tensor == DY ? shape.n : shape.k;
}

static int64_t cols_of(br_shape shape, operand side)
{
    return rows_of(shape,
                   (operand){side.tensor, side.way == BR_STRAIGHT ? BR_TURNED : BR_STRAIGHT});
}

static void generate(const checker *c, operand side, int64_t row, int64_t col, int64_t count,
                     float *values)
{
    const int64_t stride = cols_of(c->inputs->shape, (operand){side.tensor, BR_STRAIGHT});
    if (side.way == BR_STRAIGHT)
        br_random_values(c->inputs->random, side.tensor, row * stride + col, count, values);
    else
        for (int64_t i = 0; i < count; i++)
            br_random_values(c->inputs->random, side.tensor, (col + i) * stride + row, 1,
                             values + i);
}

static float amax_of(const checker *c, operand side, int64_t row, int64_t col, int64_t rows,
                     int64_t cols)
{
    float largest = 0, values[PIECE] = {0};
    for (int64_t r = row; r < row + rows; r++) {
        for (int64_t first = 0; first < cols; first += PIECE) {
            const int64_t count = br_min(PIECE, cols - first);
            generate(c, side, r, col + first, count, values);
            for (int64_t i = 0; i < count; i++)
                largest = br_larger_magnitude(largest, values[i]);
        }
    }
    return rounded_to(br_format_of(BITROOF_BF16), largest);
}

static const br_scheme *scheme_of(const checker *c, operand side)
{
    return br_training_operand(br_linear_recipes[c->options->recipe], side.tensor, side.way);
}

/* Of the block that starts at `col`. */
static br_block_scale scale_at(const checker *c, operand side, int64_t row, int64_t col)
{
    const br_shape shape = c->inputs->shape;
    const br_scale_rule rule = br_linear_rule(c->options, side.tensor);
    const int64_t block[] = {scheme_of(c, side)->block_rows, scheme_of(c, side)->block_cols};
    const float fixed = c->options->static_scale[side.tensor];
    if (c->options->scaling_type[side.tensor] == BITROOF_SCALING_STATIC)
        return (br_block_scale){fixed, 1 / fixed};
    if (block[0] != BITROOF_WHOLE_AXIS)
        return br_choose_scale(&rule, amax_of(c, side, row - row % block[0], col, block[0],
                                              block[1] ? block[1] : cols_of(shape, side)));
    const operand whole = {side.tensor, BR_STRAIGHT};
    float *amax = &c->inputs->amax[side.tensor];
    if (*amax == 0)
        *amax = amax_of(c, whole, 0, 0, rows_of(shape, whole), cols_of(shape, whole));
    return br_choose_scale(&rule, *amax);
}

static void advance(const checker *c, operand side, int64_t col, int64_t count, line *l)
{
    const br_scheme *scheme = scheme_of(c, side);
    const br_format *bf16 = br_format_of(BITROOF_BF16), *codes = br_format_of(scheme->format);
    const int64_t length = scheme->block_cols;
    generate(c, side, l->row, col, count, l->original);
    for (int64_t i = 0; i < count; i++) {
        const float wide = rounded_to(bf16, l->original[i]);
        if (scheme->scale_format && (length ? i % length == 0 : col + i == 0))
            l->scale = scale_at(c, side, l->row, col + i);
        l->multiplied[i] = !scheme->scale_format
                               ? wide
                               : (double)rounded_to(codes, wide * l->scale.factor) * l->scale.scale;
    }
}

static struct sums add_stretch(struct sums sums, const line *a, const line *b, int64_t count)
{
    for (int64_t k = 0; k < count; k++) {
        sums.multiplied += a->multiplied[k] * b->multiplied[k];
        sums.magnitude += fabs(a->multiplied[k] * b->multiplied[k]);
        sums.original += (double)a->original[k] * b->original[k];
    }
    return sums;
}

static void sum_samples(checker *c, const struct product *product)
{
    const int64_t depth = cols_of(c->inputs->shape, product->sides[0]);
    memset(c->sums, 0, sizeof c->sums);
    for (int side = 0; side < 2; side++) {
        const int64_t rows = rows_of(c->inputs->shape, product->sides[side]);
        c->counts[side] = br_min(rows, SAMPLES);
        for (int64_t i = 0; i < c->counts[side]; i++)
            c->lines[side][i].row = br_even_sample(i, c->counts[side], rows);
    }
    for (int64_t col = 0; col < depth; col += PIECE) {
        const int64_t count = br_min(PIECE, depth - col);
        for (int side = 0; side < 2; side++)
            for (int64_t i = 0; i < c->counts[side]; i++)
                advance(c, product->sides[side], col, count, &c->lines[side][i]);
        for (int64_t i = 0; i < c->counts[0]; i++)
            for (int64_t j = 0; j < c->counts[1]; j++)
                c->sums[i][j] = add_stretch(c->sums[i][j], &c->lines[0][i], &c->lines[1][j], count);
    }
}

static bitroof_status compare_samples(const checker *c, const struct product *product,
                                      const bitroof_matrix *result, double *sqnr_db)
{
    bitroof_context *context = c->context;
    const bool is_wide = !scheme_of(c, product->sides[0])->scale_format;
    const br_arithmetic type =
        is_wide ? BR_ARITHMETIC_BF16 : br_linear_recipes[c->options->recipe]->arithmetic;
    const double sum_error = br_device_of(context)->units[type].sum_error;
    br_power power = {0};
    for (int64_t sample = 0; sample < c->counts[0] * c->counts[1]; sample++) {
        const int64_t i = sample / c->counts[1], j = sample % c->counts[1];
        const int64_t row = c->lines[0][i].row, col = c->lines[1][j].row;
        const struct sums *sums = &c->sums[i][j];
        uint16_t code;
        BR_TRY(br_device_copy(context, &code,
                              (const uint16_t *)result->data + row * result->cols + col,
                              sizeof code));
        const double actual = br_decode(br_format_of(BITROOF_BF16), code);
        if (!(fabs(actual - sums->multiplied) <=
              BF16_ROUNDING * fabs(actual) + sum_error * sums->magnitude))
            return br_wrong_result(context, "%s[%" PRId64 ", %" PRId64 "] is %g and should be %g",
                                   product->name, row, col, actual, sums->multiplied);
        br_add_power(&power, sums->original, actual);
    }
    *sqnr_db = br_sqnr_db_of(power);
    return BITROOF_OK;
}

bitroof_status br_check_linear(bitroof_context *context, const bitroof_linear_options *options,
                               br_linear_inputs *inputs, void *const results[BR_LINEAR_PRODUCTS],
                               double sqnr_db[BR_LINEAR_PRODUCTS])
{
    g_autofree checker *c = g_new0(checker, 1);
    c->context = context;
    c->options = options;
    c->inputs = inputs;
    for (int i = 0; i < BR_LINEAR_PRODUCTS; i++) {
        const operand *sides = products[i].sides;
        const bitroof_matrix result =
            bitroof_dense(results[i], BITROOF_BF16, rows_of(inputs->shape, sides[0]),
                          rows_of(inputs->shape, sides[1]));
        sum_samples(c, &products[i]);
        BR_TRY(br_check_written(context, products[i].name, &result, false));
        BR_TRY(compare_samples(c, &products[i], &result, &sqnr_db[i]));
    }
    return BITROOF_OK;
}
