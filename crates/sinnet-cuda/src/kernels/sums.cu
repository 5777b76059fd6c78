// Sums over a whole tensor, and the loss and the optimizer's step, which need them.
//
// Blocks cannot wait for each other. So each block writes a partial sum, and a later kernel adds those
// in a fixed order.

// Sums each chunk of `chunk_rows` rows into one row of `sums`.
//
// A block has WARP warps, and takes WARP columns of one chunk. Each warp sums every WARP-th row, and
// the first warp then adds up what they found.
KERNEL sum_rows(unsigned rows, unsigned width, unsigned chunk_rows, const T* x, T* sums) {
    __shared__ T sums_by_warp[WARP][WARP];
    unsigned blocks_per_chunk = (width + WARP - 1) / WARP;
    unsigned chunk = blockIdx.x / blocks_per_chunk;
    unsigned warp = threadIdx.x / WARP;
    unsigned column = (blockIdx.x % blocks_per_chunk) * WARP + LANE;
    unsigned start = chunk * chunk_rows;
    unsigned end = rows - start < chunk_rows ? rows : start + chunk_rows;

    T sum = 0;
    if (column < width) {
        #pragma unroll 8
        for (unsigned row = start + warp; row < end; row += WARP) sum += x[row * width + column];
    }
    sums_by_warp[warp][LANE] = sum;
    __syncthreads();

    if (warp == 0 && column < width) {
        for (unsigned other = 1; other < WARP; other++) sum += sums_by_warp[other][LANE];
        sums[chunk * width + column] = sum;
    }
}

// Adds up the `sum` of each thread in this block, and writes that to the block's place in `partials`.
__device__ void write_partial(double sum, double* partials) {
    sum = block_sum(sum);
    if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

// The total of `count` partial sums. Every thread of a block must call this, and gets the result.
__device__ double total_of(unsigned count, const double* partials) {
    double sum = 0;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) sum += partials[i];
    return block_sum(sum);
}

// Each block adds up one run of `count` partial sums.
KERNEL sum_partials(unsigned count, const double* partials, double* totals) {
    double total = total_of(count, partials + blockIdx.x * count);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// A gradient with its L2 penalty. `weights` may be null if `l2` is zero.
__device__ T penalized(double l2, const T* weights, const T* gradient, unsigned i) {
    return l2 != 0 ? gradient[i] + T(l2) * weights[i] : gradient[i];
}

// Writes partial sums of the squares of `x + l2 * weights`.
KERNEL partial_squares(unsigned count, double l2, const T* weights, const T* x, double* partials) {
    double sum = 0;
    EACH_THREAD(i, count) {
        double value = penalized(l2, weights, x, i);
        sum += value * value;
    }
    write_partial(sum, partials);
}

// `d = (guess - target) * mask * factor`. It also writes two runs of partial sums: of the squares of
// `d`, and of the number of guesses outside 0 to 1.
KERNEL masked_difference(unsigned count, double factor, const T* guess, const T* target, const T* mask,
                         T* d, double* partials) {
    double squares = 0;
    double outside = 0;
    EACH_THREAD(i, count) {
        T difference = (guess[i] - target[i]) * mask[i] * T(factor);
        d[i] = difference;
        squares += double(difference) * double(difference);
        outside += guess[i] < T(0) || guess[i] > T(1);
    }
    write_partial(squares, partials);
    write_partial(outside, partials + gridDim.x);
}

// One optimizer step, with a thread for each weight. It zeroes the gradient.
//
// `partials` are those of `partial_squares`, for the gradient's norm. Without clipping there are none.
// `first` and `second` are Adam's moments. They and `average` are null if the step does not use them.
KERNEL step(unsigned count, double l2, double clip, unsigned partial_count, const double* partials,
            double beta1, double beta2, double eps, unsigned is_momentum_only,
            double learn_rate, double decay, double average_rate,
            T* weights, T* gradient, T* first, T* second, T* average) {
    // Every block finds the norm for itself, which saves a launch.
    double norm = sqrt(total_of(partial_count, partials));
    T clip_factor = norm > clip ? T(clip / norm) : T(1);

    EACH_THREAD(i, count) {
        T direction = penalized(l2, weights, gradient, i) * clip_factor;
        if (first) {
            T mean = first[i] * T(beta1) + direction * (T(1) - T(beta1));
            first[i] = mean;
            T mean_square = second[i] * T(beta2) + direction * direction * (T(1) - T(beta2));
            second[i] = mean_square;
            direction = is_momentum_only ? mean : mean / (sqrt(mean_square) + T(eps));
        }
        T moved = weights[i] - T(learn_rate) * direction;
        moved -= T(decay) * moved;
        weights[i] = moved;
        gradient[i] = 0;
        if (average) average[i] += T(average_rate) * (moved - average[i]);
    }
}
