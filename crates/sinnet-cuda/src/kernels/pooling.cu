// Kernels that make one row of several.
//
// One thread takes one column through all the rows that it combines. So they are combined in the
// CPU's order, and neighbouring threads read neighbouring memory.

// Adds a group of source rows to each of `count` target rows.
//
// `sources` lists the source rows, group after group. `groups` is `start, target, end, target, end, ...`,
// where each group's run of `sources` starts at the end of the run before.
KERNEL add_rows(unsigned count, unsigned width, const unsigned* groups, const unsigned* sources,
                const T* source, T* target) {
    const unsigned START = 0, TARGET = 1, END = 2;
    EACH_THREAD(i, count * width) {
        const unsigned* group = groups + 2 * (i / width);
        unsigned column = i % width;
        T sum = target[group[TARGET] * width + column];
        for (unsigned at = group[START]; at < group[END]; at++) sum += source[sources[at] * width + column];
        target[group[TARGET] * width + column] = sum;
    }
}

// The largest value in each column of each sequence, and the row within the sequence that has it.
// `bounds` has the first row of each sequence, then the row count.
KERNEL reduce_max(unsigned sequences, unsigned width, const unsigned* bounds, const T* x, T* y, int* winners) {
    EACH_THREAD(i, sequences * width) {
        unsigned sequence = i / width;
        unsigned start = bounds[sequence];
        unsigned end = bounds[sequence + 1];
        unsigned winner = start;
        T best = 0;
        for (unsigned row = start; row < end; row++) {
            T value = x[row * width + i % width];
            // Only NaN differs from itself. It wins, so that it is never hidden.
            if (row == start || value > best || value != value) {
                best = value;
                winner = row;
            }
        }
        y[i] = best;
        winners[i] = winner - start;
    }
}

// `dy` in the winning rows, and zero in the others.
KERNEL reduce_max_backward(unsigned sequences, unsigned width, const unsigned* bounds,
                           const T* dy, const int* winners, T* dx) {
    EACH_THREAD(i, sequences * width) {
        unsigned sequence = i / width;
        unsigned start = bounds[sequence];
        unsigned end = bounds[sequence + 1];
        for (unsigned row = start; row < end; row++) {
            bool has_won = row - start == winners[i];
            dx[row * width + i % width] = has_won ? dy[i] : T(0);
        }
    }
}
