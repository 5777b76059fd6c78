// Kernels that make one row of several.

// `groups` holds a target row and the end of its run of `sources` for each, after a leading zero.
KERNEL add_rows(unsigned count, unsigned width, const unsigned* groups, const unsigned* sources, const T* source, T* target) {
    EACH_THREAD(i, count * width) {
        const unsigned* group = groups + 2 * (i / width);
        unsigned column = i % width;
        T sum = target[group[1] * width + column];
        for (unsigned at = group[0]; at < group[2]; at++) sum += source[sources[at] * width + column];
        target[group[1] * width + column] = sum;
    }
}

KERNEL reduce_max(unsigned sequences, unsigned width, const unsigned* bounds, const T* x, T* y, int* winners) {
    EACH_THREAD(i, sequences * width) {
        unsigned start = bounds[i / width], end = bounds[i / width + 1], winner = start;
        T best = 0;
        for (unsigned row = start; row < end; row++) {
            T value = x[row * width + i % width];
            if (row == start || value > best || value != value) best = value, winner = row;
        }
        y[i] = best;
        winners[i] = winner - start;
    }
}

KERNEL reduce_max_backward(unsigned sequences, unsigned width, const unsigned* bounds, const T* dy, const int* winners, T* dx) {
    EACH_THREAD(i, sequences * width) {
        unsigned start = bounds[i / width], end = bounds[i / width + 1];
        for (unsigned row = start; row < end; row++) dx[row * width + i % width] = row - start == winners[i] ? dy[i] : T(0);
    }
}
