/* Typed access to result tables. A key that keys.def lacks, or a value of the wrong type, does not
 * compile.
 *
 *     BR_ROW(br_shape_row, name, M, K, N);
 *     br_add_row(table);
 *     br_put_row(table, br_shape_row, .name = "q_proj", .M = 1, .K = 64, .N = 64);
 *     const br_shape_row first = br_get_row(table, 0, br_shape_row);
 *     const double seconds = br_get(table, 0, time_s);
 */
#ifndef BR_RESULTS_KEYS_H
#define BR_RESULTS_KEYS_H

#include "results/table.h"

/* What a key holds, and what stands for null. Null text is read as "", a null integer as 0, and a
 * null boolean as false. */
typedef const char *br_text_cell;  /* NULL */
typedef const char *br_words_cell; /* separated by spaces, and a list in JSON */
typedef int64_t br_integer_cell;
typedef int64_t br_count_cell; /* 0 */
typedef double br_real_cell;   /* anything that is not finite */
typedef bool br_boolean_cell;
typedef br_maybe br_maybe_cell; /* BR_UNKNOWN */

#define BR_DEFINE_KEY(key, type, unit, heading, meaning)                                           \
    typedef br_##type##_cell br_type_of_##key;                                                     \
    static inline void br_put_key_##key(br_table *cells, br_type_of_##key value)                   \
    {                                                                                              \
        br_put_##type(cells, #key, value);                                                         \
    }                                                                                              \
    static inline br_type_of_##key br_get_key_##key(const br_table *cells, int64_t row)            \
    {                                                                                              \
        return br_get_##type(cells, row, #key);                                                    \
    }
#include "results/keys.def"
#undef BR_DEFINE_KEY

/* A key's name, for the calls of table.h. */
#define BR_KEY(key) _Generic((br_type_of_##key *)0, default : #key)

/* One cell: of the newest row, and of any. */
#define br_put(table, key, value) br_put_key_##key(table, value)
#define br_get(table, row, key) br_get_key_##key(table, row)

/* Declares a struct with a member for each of up to 64 keys, which a table gets in that order. A
 * row whose keys depend on the flags is put together from several. */
#define BR_ROW(type, ...)                                                                          \
    typedef struct type {                                                                          \
        BR_FOR_EACH(BR_DECLARE_MEMBER, __VA_ARGS__)                                                \
    } type;                                                                                        \
    __attribute__((unused)) static inline void type##_put(br_table *cells, const type *from)       \
    {                                                                                              \
        BR_FOR_EACH(BR_PUT_MEMBER, __VA_ARGS__)                                                    \
    }                                                                                              \
    __attribute__((unused)) static inline type type##_get(const br_table *cells, int64_t row)      \
    {                                                                                              \
        return (type){BR_FOR_EACH(BR_GET_MEMBER, __VA_ARGS__)};                                    \
    }                                                                                              \
    struct type

#define br_put_row(table, type, ...) type##_put(table, &(type){__VA_ARGS__})
#define br_get_row(table, row, type) type##_get(table, row)

#define BR_DECLARE_MEMBER(key) br_type_of_##key key;
#define BR_PUT_MEMBER(key) br_put_key_##key(cells, from->key);
#define BR_GET_MEMBER(key) br_get_key_##key(cells, row),

/* The preprocessor does not recurse, so each scan of BR_RESCAN takes one more key. */
#define BR_FOR_EACH(apply, ...) BR_RESCAN(BR_RESCAN(BR_TAKE_ONE(apply, __VA_ARGS__)))
#define BR_TAKE_ONE(apply, key, ...)                                                               \
    apply(key) __VA_OPT__(BR_TAKE_NEXT BR_LATER(apply, __VA_ARGS__))
#define BR_TAKE_NEXT() BR_TAKE_ONE
#define BR_LATER ()
#define BR_RESCAN(...) BR_SCAN_8(BR_SCAN_8(BR_SCAN_8(BR_SCAN_8(__VA_ARGS__))))
#define BR_SCAN_8(...) BR_SCAN_2(BR_SCAN_2(BR_SCAN_2(BR_SCAN_2(__VA_ARGS__))))
#define BR_SCAN_2(...) BR_SCAN(BR_SCAN(__VA_ARGS__))
#define BR_SCAN(...) __VA_ARGS__

#endif
