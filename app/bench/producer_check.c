#include "bench/producer_check.h"

#include "bench/check.h"

#include <glib.h>
#include <inttypes.h>

enum { SAMPLED_ROWS = 8 };
enum { IN, OTHER, WEIGHT, BIAS, GRADIENT, OUT, OTHER_OUT, VIEW_COUNT };

/* Of the arithmetic in fp32, relative to the size of the terms. */
#define ARITHMETIC_ERROR 0x1p-17

typedef struct checker {
    const br_production *job;
    double (*columns)[VIEW_COUNT]; /* of one row */
    void *raw;
    double mean, deviation, mean_gradient, mean_projection, gradient_size;
} checker;

typedef struct expectation {
    double values[2];
    double size; /* of the largest terms, which may cancel */
} expectation;

static bitroof_status fetch_row(bitroof_context *context, checker *c, int64_t row)
{
    const br_production *job = c->job;
    const br_view *views[VIEW_COUNT] = {&job->in,       &job->other, &job->weight,   &job->bias,
                                        &job->gradient, &job->out,   &job->other_out};
    const br_view fetched = br_dense_view(c->raw, job->in.format->id, 1, job->in.cols);
    for (int i = 0; i < VIEW_COUNT; i++) {
        if (views[i]->data)
            BR_TRY(br_device_copy(context, c->raw,
                                  br_view_address(views[i], row % views[i]->rows, 0),
                                  br_format_bytes(fetched.format, fetched.cols)));
        for (int64_t col = 0; col < fetched.cols; col++)
            c->columns[col][i] =
                views[i]->data ? br_view_get(&fetched, 0, col) : (double)(i == WEIGHT);
    }
    return BITROOF_OK;
}

static void find_moments(checker *c)
{
    const int64_t cols = c->job->in.cols;
    const bool centres = c->job->operation == BITROOF_OP_LAYERNORM;
    double sum = 0, squares = 0, gradients = 0, projections = 0, magnitudes = 0;
    for (int64_t col = 0; col < cols; col++)
        sum += c->columns[col][IN];
    c->mean = centres ? sum / (double)cols : 0;
    for (int64_t col = 0; col < cols; col++) {
        const double *at = c->columns[col];
        const double centred = at[IN] - c->mean, gradient = at[GRADIENT] * at[WEIGHT];
        squares += centred * centred;
        gradients += gradient;
        projections += gradient * centred;
        magnitudes += fabs(gradient);
    }
    c->deviation = sqrt(squares / (double)cols + c->job->epsilon);
    c->mean_gradient = centres ? gradients / (double)cols : 0;
    c->mean_projection = projections / (double)cols / c->deviation;
    c->gradient_size = magnitudes / (double)cols;
}

static expectation expect_norm(const checker *c, const double *at)
{
    const double normal = (at[IN] - c->mean) / c->deviation,
                 normal_size = 1 + fabs(normal) + fabs(c->mean) / c->deviation;
    if (!c->job->gradient.data)
        return (expectation){{normal * at[WEIGHT] + at[BIAS]},
                             normal_size * fabs(at[WEIGHT]) + fabs(at[BIAS])};
    const double gradient = at[GRADIENT] * at[WEIGHT];
    return (expectation){
        {(gradient - c->mean_gradient - normal * c->mean_projection) / c->deviation},
        (fabs(gradient) + normal_size * c->gradient_size) / c->deviation};
}

static double activation(bitroof_operation operation, double x)
{
    switch (operation) {
    case BITROOF_OP_RELU: return fmax(x, 0);
    case BITROOF_OP_GELU_TANH:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case BITROOF_OP_SIGMOID: return 1 / (1 + exp(-x));
    case BITROOF_OP_SILU_MUL: return x / (1 + exp(-x));
    default: return x;
    }
}

/* A difference quotient, so that no derivative is written down twice. */
static double slope(bitroof_operation operation, double x)
{
    const double step = 0x1p-16;
    if (operation == BITROOF_OP_RELU)
        return x > 0;
    return (activation(operation, x + step) - activation(operation, x - step)) / (2 * step);
}

static expectation expect_elementwise(const checker *c, const double *at)
{
    const bitroof_operation operation = c->job->operation;
    const double value = activation(operation, at[IN]), gradient = at[GRADIENT],
                 factor = operation == BITROOF_OP_SILU_MUL ? at[OTHER] : 1;
    if (c->job->gradient.data)
        return (expectation){{gradient * slope(operation, at[IN]) * factor, gradient * value},
                             fabs(gradient) * (1 + fabs(factor)) * (1 + fabs(at[IN]))};
    const double result = operation == BITROOF_OP_ADD ? value + at[OTHER] : value * factor;
    return (expectation){{result}, fabs(result) + 0x1p-20};
}

static bitroof_status compare_row(bitroof_context *context, const checker *c, const char *name,
                                  int64_t row)
{
    const br_format *format = c->job->in.format;
    const double rounding =
        format->id == BITROOF_FP32 ? 0 : ldexp(1, -1 - format->minifloat.mantissa_bits);
    for (int64_t col = 0; col < c->job->in.cols; col++) {
        const double *at = c->columns[col];
        const expectation expected =
            br_is_norm(c->job->operation) ? expect_norm(c, at) : expect_elementwise(c, at);
        for (int i = 0; i < (c->job->other_out.data ? 2 : 1); i++) {
            const double actual = at[OUT + i], allowed = rounding * fabs(actual) +
                                                         ARITHMETIC_ERROR * expected.size +
                                                         br_decode(format, 1);
            if (!(fabs(actual - expected.values[i]) <= allowed))
                return br_wrong_result(context,
                                       "%s[%" PRId64 ", %" PRId64 "] is %.9g and should be %.9g",
                                       name, row, col, actual, expected.values[i]);
        }
    }
    return BITROOF_OK;
}

bitroof_status br_check_production(bitroof_context *context, const char *name,
                                   const br_production *job)
{
    const bitroof_matrix outputs[] = {br_matrix_of_view(job->out),
                                      br_matrix_of_view(job->other_out)};
    for (int i = 0; i < BR_COUNT(outputs) && outputs[i].data; i++)
        BR_TRY(br_check_written(context, name, &outputs[i], false));
    g_autofree void *columns = g_malloc_n((gsize)job->in.cols, sizeof(double[VIEW_COUNT]));
    g_autofree float *raw = g_new(float, job->in.cols);
    checker c = {.job = job, .columns = columns, .raw = raw};
    const int64_t rows = job->in.rows, samples = br_min(rows, SAMPLED_ROWS);
    for (int64_t i = 0; i < samples; i++) {
        const int64_t row = br_even_sample(i, samples, rows);
        BR_TRY(fetch_row(context, &c, row));
        if (br_is_norm(job->operation))
            find_moments(&c);
        BR_TRY(compare_row(context, &c, name, row));
    }
    return BITROOF_OK;
}
