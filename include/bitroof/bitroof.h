/* bitroof: low-precision kernels for CPUs and CUDA. This header includes all the others.
 *
 * A program keeps working with later libraries. Enums gain values, and a struct that starts with
 * `size` gains fields at its end, so set that to the size of the struct. In an array of them, the
 * first one's size is the stride. */
#ifndef BITROOF_BITROOF_H
#define BITROOF_BITROOF_H

#include <bitroof/catalog.h>
#include <bitroof/context.h>
#include <bitroof/gemm.h>
#include <bitroof/linear.h>
#include <bitroof/matrix.h>
#include <bitroof/measure.h>
#include <bitroof/producer.h>
#include <bitroof/quantize.h>
#include <bitroof/status.h>
#include <bitroof/tables.h>

#endif
