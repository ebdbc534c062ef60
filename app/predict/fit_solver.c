#include "predict/fit_solver.h"

#include <math.h>

enum { COUNT = BR_CONSTANT_COUNT, EVERY_KERNEL = -1 };

/* Errors beyond this count by their size and not its square, so a few wild rows cannot steer. */
#define USUAL_ERROR 0.04
#define NUDGE 1e-4

static bool uses_kernel(const br_layer_case *layer, int kernel)
{
    return br_kernel_for(layer->shape.m) == kernel ||
           (layer->mode == BR_TRAINING && br_kernel_for(layer->shape.k) == kernel);
}

static bool is_free(int constant, int kernel)
{
    if (constant >= BR_IDLE_COST)
        return kernel == EVERY_KERNEL;
    return constant % BR_KERNEL_CONSTANT_COUNT < BR_TILE_ROWS &&
           (kernel == EVERY_KERNEL || constant / BR_KERNEL_CONSTANT_COUNT == kernel);
}

static double loss_of(const br_fit_problem *problem)
{
    double loss = 0;
    for (int64_t i = 0; i < problem->count; i++) {
        const br_fit_point *point = &problem->points[i];
        const double time_s = br_expect_side_s(problem->model, problem->side, point->layer);
        const double error = log(time_s / point->time_s);
        loss += sqrt(error * error + USUAL_ERROR * USUAL_ERROR) - USUAL_ERROR;
    }
    for (int i = 0; i < COUNT; i++) {
        const double stray = log(problem->side->values[i] / problem->prior[i]);
        loss += problem->prior_weight / 2 * stray * stray;
    }
    return loss;
}

/* The normal equations. Only the lower triangle is filled. */
typedef struct equations {
    double curvature[COUNT][COUNT], descent[COUNT], prior_weight;
} equations;

static void add_point(const br_fit_problem *problem, const br_fit_point *point, int kernel,
                      equations *system)
{
    double *values = problem->side->values, slopes[COUNT];
    br_operations list;
    br_list_operations(problem->model, problem->side, point->layer, &list);
    const double time_s = br_total_s(&list), error = log(time_s / point->time_s);
    const double weight = 1 / sqrt(error * error + USUAL_ERROR * USUAL_ERROR);
    int used[COUNT], count = 0;
    for (int i = 0; i < COUNT; i++) {
        if (!is_free(i, kernel) ||
            (i < BR_IDLE_COST && !uses_kernel(point->layer, i / BR_KERNEL_CONSTANT_COUNT)))
            continue;
        const double value = values[i];
        values[i] = value * (1 + NUDGE);
        slopes[count] = (br_total_s(&list) / time_s - 1) / NUDGE;
        values[i] = value;
        used[count++] = i;
    }
    for (int a = 0; a < count; a++) {
        system->descent[used[a]] -= weight * slopes[a] * error;
        for (int b = 0; b <= a; b++)
            system->curvature[used[a]][used[b]] += weight * slopes[a] * slopes[b];
    }
}

static void set_up(const br_fit_problem *problem, int kernel, equations *system)
{
    const double *values = problem->side->values;
    memset(system, 0, sizeof *system);
    system->prior_weight = problem->prior_weight;
    for (int64_t i = 0; i < problem->count; i++)
        add_point(problem, &problem->points[i], kernel, system);
    for (int i = 0; i < COUNT; i++) {
        const br_constant_kind *kind = br_constant_kind_of(i);
        system->curvature[i][i] += problem->prior_weight;
        system->descent[i] -= problem->prior_weight * log(values[i] / problem->prior[i]);
        /* One that presses against its bound is held there, so that the others plan without it. */
        if (system->descent[i] > 0 ? values[i] >= kind->most : values[i] <= kind->least)
            system->curvature[i][i] = 1e12;
    }
}

/* By Cholesky's method. The prior makes the matrix positive definite. */
static void find_step(const equations *system, double damping, double step[COUNT])
{
    double lower[COUNT][COUNT];
    for (int i = 0; i < COUNT; i++) {
        step[i] = system->descent[i];
        for (int j = 0; j <= i; j++) {
            double sum = system->curvature[i][j] + (i == j ? damping : 0);
            for (int k = 0; k < j; k++)
                sum -= lower[i][k] * lower[j][k];
            lower[i][j] = i == j ? sqrt(fmax(sum, system->prior_weight)) : sum / lower[j][j];
            step[i] = i == j ? step[i] / lower[i][i] : step[i] - lower[i][j] * step[j];
        }
    }
    for (int i = COUNT - 1; i >= 0; i--) {
        for (int j = i + 1; j < COUNT; j++)
            step[i] -= lower[j][i] * step[j];
        step[i] /= lower[i][i];
    }
}

static void take_step(double *values, const double *from, const double *step, int kernel)
{
    for (int i = 0; i < COUNT; i++) {
        const br_constant_kind *kind = br_constant_kind_of(i);
        const double moved = from[i] * exp(fmax(-1.5, fmin(1.5, step[i])));
        values[i] = is_free(i, kernel) ? fmax(kind->least, fmin(kind->most, moved)) : from[i];
    }
}

/* Levenberg-Marquardt, on one kernel's rates or on all. Returns the loss. */
static double descend(const br_fit_problem *problem, int kernel, int most_steps)
{
    double *values = problem->side->values, loss = loss_of(problem), damping = 0.1, gain = INFINITY;
    for (int i = 0; i < most_steps && gain > 2e-4 * loss; i++) {
        equations system;
        double from[COUNT], step[COUNT], new_loss = INFINITY;
        set_up(problem, kernel, &system);
        memcpy(from, values, sizeof from);
        for (int tries = 0; tries < 8 && !(new_loss < loss); tries++) {
            find_step(&system, damping, step);
            take_step(values, from, step, kernel);
            new_loss = loss_of(problem);
            damping *= new_loss < loss ? 0.3 : 8;
        }
        if (!(new_loss < loss)) {
            memcpy(values, from, sizeof from);
            break;
        }
        gain = loss - new_loss;
        loss = new_loss;
    }
    return loss;
}

/* Moves the kernel's points to the front, and gives the problem of those alone. */
static br_fit_problem narrow_to(const br_fit_problem *problem, int kernel)
{
    br_fit_problem part = *problem;
    part.count = 0;
    for (int64_t i = 0; i < problem->count; i++) {
        const br_fit_point point = problem->points[i];
        if (uses_kernel(point.layer, kernel)) {
            part.points[i] = part.points[part.count];
            part.points[part.count++] = point;
        }
    }
    return part;
}

/* Tries each power of two for one side of the tile, with the rates that suit it. */
static void choose_tile(const br_fit_problem *part, int kernel, int side)
{
    const int constant = kernel * BR_KERNEL_CONSTANT_COUNT + side;
    double *values = part->side->values, best[COUNT], start[COUNT];
    double least_loss = descend(part, kernel, 5);
    memcpy(best, values, sizeof best);
    memcpy(start, values, sizeof start);
    for (int size = side == BR_TILE_ROWS ? 1 : 16; size <= br_constant_kind_of(constant)->most;
         size *= 2) {
        memcpy(values, start, sizeof start);
        values[constant] = size;
        const double loss = descend(part, kernel, 5);
        if (loss < least_loss) {
            least_loss = loss;
            memcpy(best, values, sizeof best);
        }
    }
    memcpy(values, best, sizeof best);
}

void br_solve_rates(const br_fit_problem *problem)
{
    descend(problem, EVERY_KERNEL, 40);
}

void br_solve_all(const br_fit_problem *problem)
{
    br_solve_rates(problem);
    for (int round = 0; round < 2; round++) {
        for (int kernel = 0; kernel < BR_KERNEL_COUNT; kernel++) {
            const br_fit_problem part = narrow_to(problem, kernel);
            for (int side = BR_TILE_ROWS; part.count && side <= BR_TILE_COLS; side++)
                choose_tile(&part, kernel, side);
        }
        br_solve_rates(problem);
    }
}
