// Sums over a whole tensor, and the loss and the optimizer step, which need them.
// Each block leaves a partial sum, and a later kernel adds those in order.

// A block of WARP * WARP threads sums WARP columns of one chunk of rows, into that chunk's row of `sums`.
KERNEL sum_rows(unsigned rows, unsigned width, unsigned chunk_rows, const T* x, T* sums) {
    __shared__ T tile[WARP][WARP];
    unsigned tiles = (width + WARP - 1) / WARP, chunk = blockIdx.x / tiles, warp = threadIdx.x / WARP;
    unsigned column = blockIdx.x % tiles * WARP + LANE;
    unsigned start = chunk * chunk_rows, end = rows - start < chunk_rows ? rows : start + chunk_rows;
    T sum = 0;
    if (column < width) {
        #pragma unroll 8
        for (unsigned row = start + warp; row < end; row += WARP) sum += x[row * width + column];
    }
    tile[warp][LANE] = sum;
    __syncthreads();
    if (warp == 0 && column < width) {
        for (unsigned other = 1; other < WARP; other++) sum += tile[other][LANE];
        sums[chunk * width + column] = sum;
    }
}

__device__ double total_of(unsigned count, const double* partials) {
    double sum = 0;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) sum += partials[i];
    return block_sum(sum);
}

// Block `b` adds the `b`th run of `count` partial sums.
KERNEL sum_partials(unsigned count, const double* partials, double* totals) {
    double total = total_of(count, partials + blockIdx.x * count);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

__device__ void leave_partial(double sum, double* partials) {
    sum = block_sum(sum);
    if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

__device__ T penalized(double l2, const T* weights, const T* gradient, unsigned i) {
    return l2 != 0 ? gradient[i] + T(l2) * weights[i] : gradient[i];
}

// Sums the squares of `x + l2 * weights`.
KERNEL partial_squares(unsigned count, double l2, const T* weights, const T* x, double* partials) {
    double sum = 0;
    EACH_THREAD(i, count) {
        double value = penalized(l2, weights, x, i);
        sum += value * value;
    }
    leave_partial(sum, partials);
}

// Leaves two runs of partial sums: the squares of `d`, and the guesses outside 0 to 1.
KERNEL masked_difference(unsigned count, double factor, const T* guess, const T* target, const T* mask,
                         T* d, double* partials) {
    double squares = 0, outside = 0;
    EACH_THREAD(i, count) {
        double value = d[i] = (guess[i] - target[i]) * mask[i] * T(factor);
        squares += value * value;
        outside += guess[i] < T(0) || guess[i] > T(1);
    }
    leave_partial(squares, partials);
    leave_partial(outside, partials + gridDim.x);
}

// State that the step does not use is null. Without clipping there are no partial sums.
KERNEL step(unsigned count, double l2, double clip, unsigned partial_count, const double* partials,
            double beta1, double beta2, double eps, unsigned is_momentum_only,
            double learn_rate, double decay, double average_rate,
            T* weights, T* gradient, T* first, T* second, T* average) {
    double norm = sqrt(total_of(partial_count, partials));
    T factor = norm > clip ? T(clip / norm) : T(1);
    EACH_THREAD(i, count) {
        T direction = penalized(l2, weights, gradient, i) * factor;
        if (first) {
            T mean = first[i] = first[i] * T(beta1) + direction * (T(1) - T(beta1));
            T square = second[i] = second[i] * T(beta2) + direction * direction * (T(1) - T(beta2));
            direction = is_momentum_only ? mean : mean / (sqrt(square) + T(eps));
        }
        T moved = weights[i] - T(learn_rate) * direction;
        moved -= T(decay) * moved;
        weights[i] = moved;
        gradient[i] = 0;
        if (average) average[i] += T(average_rate) * (moved - average[i]);
    }
}
