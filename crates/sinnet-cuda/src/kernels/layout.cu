// Kernels that move values.

__device__ void copy_value(unsigned size, const void* source, unsigned from, void* target, unsigned to) {
    if (size == 8) ((u64*)target)[to] = ((const u64*)source)[from];
    if (size == 4) ((unsigned*)target)[to] = ((const unsigned*)source)[from];
    if (size == 1) ((u8*)target)[to] = ((const u8*)source)[from];
}

// `spans` holds a source, a target and a length for each. `shares` blocks copy each span.
KERNEL copy_spans(unsigned size, const unsigned* spans, unsigned shares, const void* source, void* target) {
    const unsigned* span = spans + 3 * (blockIdx.x / shares);
    for (unsigned i = blockIdx.x % shares * blockDim.x + threadIdx.x; i < span[2]; i += shares * blockDim.x) {
        copy_value(size, source, span[0] + i, target, span[1] + i);
    }
}

KERNEL copy_columns(unsigned size, unsigned rows, unsigned width,
                    const void* source, unsigned source_width, unsigned source_start,
                    void* target, unsigned target_width, unsigned target_start) {
    EACH_THREAD(i, rows * width) {
        unsigned row = i / width, column = i % width;
        copy_value(size, source, row * source_width + source_start + column,
                   target, row * target_width + target_start + column);
    }
}

struct Range {
    unsigned start, end;
};

// The rows in the window around `row` that lie inside its sequence. One sequence has no `bounds`.
__device__ Range neighbours(unsigned row, unsigned rows, unsigned reach, unsigned sequences, const unsigned* bounds) {
    unsigned low = 0, high = sequences;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        if (bounds[middle] <= row) low = middle; else high = middle;
    }
    unsigned start = bounds ? bounds[low] : 0, end = bounds ? bounds[high] : rows;
    return {row - start > reach ? row - reach : start, end - row > reach ? row + reach + 1 : end};
}

KERNEL seq2col(unsigned rows, unsigned width, unsigned reach, unsigned sequences, const unsigned* bounds,
               const T* x, T* y) {
    unsigned window = (2 * reach + 1) * width;
    EACH_WARP(row, rows) {
        Range inside = neighbours(row, rows, reach, sequences, bounds);
        unsigned skipped = (inside.start + reach - row) * width, copied = (inside.end - inside.start) * width;
        EACH_LANE(i, window) {
            y[row * window + i] = i >= skipped && i - skipped < copied ? x[inside.start * width + i - skipped] : T(0);
        }
    }
}

KERNEL seq2col_backward(unsigned rows, unsigned width, unsigned reach, unsigned sequences, const unsigned* bounds,
                        const T* dy, T* dx) {
    EACH_WARP(row, rows) {
        Range inside = neighbours(row, rows, reach, sequences, bounds);
        EACH_LANE(column, width) {
            T sum = 0;
            for (unsigned other = inside.start; other < inside.end; other++) {
                sum += dy[(other * (2 * reach + 1) + row + reach - other) * width + column];
            }
            dx[row * width + column] = sum;
        }
    }
}
