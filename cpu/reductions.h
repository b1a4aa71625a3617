// The arithmetic of sums and norms over a row.
#ifndef SINTER_CPU_REDUCTIONS_H
#define SINTER_CPU_REDUCTIONS_H

#include "cpu/softmax.h"

// What a reduction has learnt of a row.
struct row_summary {
    double sum;         // of the values, or for a norm of their squared distances from `mean`
    double mean, count; // NORM
    struct softmax softmax;
};

// Sums of squares are made in F32, and again in double if they leave its range.
static inline bool squares_fit(double sum) {
    return sum > 1e-25 && sum < INFINITY;
}

static inline double sum_of_squares(const struct variant *variant, const float *values, int64_t count) {
    double sum = variant->sum_squares(values, count);
    if (squares_fit(sum))
        return sum;
    sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sum;
}

static inline void find_moments(const struct variant *variant, const float *values, int64_t count, double *mean,
                                double *squares) {
    variant->moments(values, count, mean, squares);
    // F32 knows the mean too roughly once that exceeds a thousand standard deviations.
    if (squares_fit(*squares) && *mean * *mean * (double)count < 1e6 * *squares)
        return;
    *mean = *squares = 0;
    for (int64_t i = 0; i < count; i++)
        *mean += values[i];
    *mean /= (double)count;
    for (int64_t i = 0; i < count; i++)
        *squares += (values[i] - *mean) * (values[i] - *mean);
}

static inline void add_moments(const struct variant *variant, struct row_summary *summary, const float *values,
                               int64_t count) {
    double mean = 0, squares = 0, share = (double)count / (summary->count + (double)count);
    find_moments(variant, values, count, &mean, &squares);
    double apart = mean - summary->mean;
    summary->sum += squares + apart * apart * summary->count * share;
    summary->mean += apart * share;
    summary->count += (double)count;
}

// Sums in several independent chains, which the processor overlaps.
static inline double sum_of(const float *values, int64_t count) {
    enum { CHAINS = 8 };
    double sums[CHAINS] = {0}, sum = 0;
    int64_t done = 0;
    for (; done + CHAINS <= count; done += CHAINS) {
#pragma GCC unroll 8
        for (int c = 0; c < CHAINS; c++)
            sums[c] += values[done + c];
    }
    for (; done < count; done++)
        sum += values[done];
    return sum + (((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])));
}

// Works in double where F32 cannot hold the factor, or enough bits of the mean.
static inline void normalise(const struct variant *variant, float *result, const float *values, double mean,
                             double size, int64_t count) {
    if (size > 1e-30 && size < 1e30 && fabs(mean) < 128 * size) {
        variant->centre(result, values, (float)mean, (float)(1 / size), count);
        return;
    }
    double factor = 1 / size;
    for (int64_t i = 0; i < count; i++)
        result[i] = (float)((values[i] - mean) * factor);
}

// What a norm divides by.
static inline double size_of_row(const struct step *step, double squares, int64_t length) {
    return step->code == STEP_L2_NORM ? fmax(sqrt(squares), step->k[0]) : sqrt(squares / (double)length + step->k[0]);
}

// A sum or a norm, all in double.
static inline void reduce_short_rows(const struct step *step, float *values, const float *source, int64_t length,
                                     int64_t count) {
    for (const float *end = source + count; source < end; source += length, values += length) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; (step->code == STEP_SUM || step->code == STEP_NORM) && i < length; i++)
            sum += source[i];
        if (step->code == STEP_SUM) {
            for (int64_t i = 0; i < length; i++)
                values[i] = (float)(sum * step->k[0]);
            continue;
        }
        double mean = step->code == STEP_NORM ? sum / (double)length : 0;
        for (int64_t i = 0; i < length; i++)
            squares += (source[i] - mean) * (source[i] - mean);
        double factor = 1 / size_of_row(step, squares, length);
        for (int64_t i = 0; i < length; i++)
            values[i] = (float)((source[i] - mean) * factor);
    }
}

#endif
