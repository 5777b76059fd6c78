// Kernels that move values.

// Copies one value of any type, which has `size` bytes.
__device__ void copy_value(unsigned size, const void* source, unsigned from, void* target, unsigned to) {
    if (size == 8) ((u64*)target)[to] = ((const u64*)source)[from];
    if (size == 4) ((unsigned*)target)[to] = ((const unsigned*)source)[from];
    if (size == 1) ((u8*)target)[to] = ((const u8*)source)[from];
}

// A run of values to copy.
struct Span {
    unsigned source, target, len;
};

// Each span is copied by `blocks_per_span` consecutive blocks.
KERNEL copy_spans(unsigned size, const unsigned* spans, unsigned blocks_per_span, const void* source, void* target) {
    const Span* span = (const Span*)(spans + 3 * (blockIdx.x / blocks_per_span));
    unsigned first = (blockIdx.x % blocks_per_span) * blockDim.x + threadIdx.x;
    for (unsigned i = first; i < span->len; i += blocks_per_span * blockDim.x) {
        copy_value(size, source, span->source + i, target, span->target + i);
    }
}

// Copies `width` columns of each row, with a thread for each value.
KERNEL copy_columns(unsigned size, unsigned rows, unsigned width,
                    const void* source, unsigned source_width, unsigned source_start,
                    void* target, unsigned target_width, unsigned target_start) {
    EACH_THREAD(i, rows * width) {
        unsigned row = i / width;
        unsigned column = i % width;
        unsigned from = row * source_width + source_start + column;
        unsigned to = row * target_width + target_start + column;
        copy_value(size, source, from, target, to);
    }
}

// A row's window is `2 * radius + 1` slots, each as wide as a row. They hold its neighbours in order,
// and zeros where its sequence has none. `bounds` has the first row of each sequence, then the row
// count. It is null if all rows are one sequence.

struct Range {
    unsigned start, end;
};

// The rows in the window around `row` that lie inside its sequence.
__device__ Range neighbours(unsigned row, unsigned rows, unsigned radius, unsigned sequences, const unsigned* bounds) {
    // A binary search for the row's sequence.
    unsigned low = 0;
    unsigned high = sequences;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        if (bounds[middle] <= row) {
            low = middle;
        } else {
            high = middle;
        }
    }
    unsigned start = bounds ? bounds[low] : 0;
    unsigned end = bounds ? bounds[high] : rows;
    return {row - start > radius ? row - radius : start, end - row > radius ? row + radius + 1 : end};
}

// Writes the window of each row, with a warp for each.
KERNEL seq2col(unsigned rows, unsigned width, unsigned radius, unsigned sequences, const unsigned* bounds,
               const T* x, T* y) {
    unsigned window_width = (2 * radius + 1) * width;
    EACH_WARP(row, rows) {
        Range inside = neighbours(row, rows, radius, sequences, bounds);
        unsigned leading_zeros = (inside.start + radius - row) * width;
        unsigned copied = (inside.end - inside.start) * width;
        EACH_LANE(i, window_width) {
            bool is_inside = i >= leading_zeros && i - leading_zeros < copied;
            y[row * window_width + i] = is_inside ? x[inside.start * width + i - leading_zeros] : T(0);
        }
    }
}

// A warp for each row gathers its gradient from the windows that hold it.
KERNEL seq2col_backward(unsigned rows, unsigned width, unsigned radius, unsigned sequences, const unsigned* bounds,
                        const T* dy, T* dx) {
    EACH_WARP(row, rows) {
        Range inside = neighbours(row, rows, radius, sequences, bounds);
        EACH_LANE(column, width) {
            T sum = 0;
            for (unsigned neighbour = inside.start; neighbour < inside.end; neighbour++) {
                unsigned slot = neighbour * (2 * radius + 1) + row + radius - neighbour;
                sum += dy[slot * width + column];
            }
            dx[row * width + column] = sum;
        }
    }
}
