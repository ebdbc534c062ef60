#include "core/fused.h"
#include "cpu/ref/ref.h"

void br_ref_quantize_fused(const br_fused_job *job)
{
    const br_format *format = job->rows.format;
    const int64_t cols = job->values.cols;
    for (int64_t row = 0; row < job->values.rows; row++) {
        int32_t least = INT32_MAX, most = INT32_MIN;
        for (int64_t col = 0; col < cols; col++) {
            const int32_t key = br_order_key(br_bits_of(br_view_get(&job->values, row, col)));
            least = key < least ? key : least;
            most = key > most ? key : most;
        }
        const br_row_coding coding = br_choose_row_coding(format->bits, least, most);
        uint8_t *codes = br_view_address(&job->rows, row, 0);
        for (int64_t col = 0; col < cols; col++)
            br_store_code(
                format, codes, col,
                br_fused_code(format->bits, &coding, br_view_get(&job->values, row, col)));
        br_store_trailer(format->bits, &coding, codes + br_fused_code_bytes(format->bits, cols));
    }
}

void br_ref_dequantize_fused(const br_fused_job *job)
{
    const br_format *format = job->rows.format;
    const int64_t cols = job->values.cols;
    for (int64_t row = 0; row < job->values.rows; row++) {
        const uint8_t *codes = br_view_address(&job->rows, row, 0);
        const br_row_coding coding =
            br_load_trailer(format->bits, codes + br_fused_code_bytes(format->bits, cols));
        for (int64_t col = 0; col < cols; col++)
            br_view_set(&job->values, row, col,
                        fmaf((float)br_load_code(format, codes, col), coding.scale, coding.bias),
                        false);
    }
}
