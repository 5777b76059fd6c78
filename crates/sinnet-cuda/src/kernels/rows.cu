// Kernels with a warp for each row of a matrix.
//
// Neighbouring lanes take neighbouring columns, so a warp reads consecutive memory. A lane keeps the
// same columns in every stage of a kernel. It therefore reads only what it wrote itself, and the
// stages need no barrier between them.

// A row is normalized as `(x - mean) * scale`.
struct Moments {
    T mean, scale;
};

__device__ Moments moments(unsigned width, double epsilon, const T* x) {
    T sum = 0;
    EACH_LANE(i, width) sum += x[i];
    T mean = warp_sum(sum) / T(width);

    T squares = 0;
    EACH_LANE(i, width) squares += (x[i] - mean) * (x[i] - mean);
    T variance = warp_sum(squares) / T(width);
    return {mean, T(1) / sqrt(variance + T(epsilon))};
}

__device__ void normalize_row(unsigned width, double epsilon, const T* x, const T* gain, const T* bias, T* y) {
    Moments row = moments(width, epsilon, x);
    EACH_LANE(i, width) y[i] = (x[i] - row.mean) * row.scale * gain[i] + bias[i];
}

KERNEL layer_norm(unsigned rows, unsigned width, double epsilon, const T* x, const T* gain, const T* bias, T* y) {
    EACH_WARP(row, rows) normalize_row(width, epsilon, x + row * width, gain, bias, y + row * width);
}

// All that follows the matmul of a maxout, in one launch: the choice of the largest piece, then layer
// norm, dropout and the residual sum. The last three each run only if their output is not null.
//
// `matmul` is `x` times the transposed weights, of shape (rows, width, pieces). The bias `b` is added here.
KERNEL maxout_block(unsigned rows, unsigned width, unsigned pieces, const T* matmul, const T* b, T* y, u8* winners,
                    double epsilon, const T* gain, const T* norm_bias, T* normalized,
                    MASK_PARAMETERS, T* dropped,
                    const T* residual, T* sum) {
    EACH_WARP(row, rows) {
        unsigned start = row * width;
        EACH_LANE(i, width) {
            T best = 0;
            unsigned winner = 0;
            for (unsigned piece = 0; piece < pieces; piece++) {
                T value = matmul[(start + i) * pieces + piece] + b[i * pieces + piece];
                // Only NaN differs from itself. It wins, so that it is never hidden.
                if (piece == 0 || value > best || value != value) {
                    best = value;
                    winner = piece;
                }
            }
            y[start + i] = best;
            winners[start + i] = u8(winner);
        }

        if (normalized) normalize_row(width, epsilon, y + start, gain, norm_bias, normalized + start);

        EACH_LANE(i, width) {
            T value = (normalized ? normalized : y)[start + i];
            if (dropped) {
                value *= MASK_AT(start + i);
                dropped[start + i] = value;
            }
            if (sum) sum[start + i] = residual[start + i] + value;
        }
    }
}

// The gradient of a layer norm's input. Those of its params are sums over rows, which `sum_rows` then
// takes: of `gain_terms` for the gain, and of `dy` for the bias.
//
// If dropout followed the layer norm, `d_dropped` is the gradient of the dropout's output, and the
// kernel writes `dy` from it. Otherwise `d_dropped` is null, and `dy` is only read.
KERNEL layer_norm_backward(unsigned rows, unsigned width, double epsilon, MASK_PARAMETERS, const T* d_dropped,
                           T* dy, const T* x, const T* gain, T* dx, T* gain_terms) {
    EACH_WARP(row, rows) {
        unsigned start = row * width;
        if (d_dropped) {
            EACH_LANE(i, width) dy[start + i] = d_dropped[start + i] * MASK_AT(start + i);
        }

        // Each value also moves the mean and the variance, and through them the whole row.
        Moments norm = moments(width, epsilon, x + start);
        T through_mean = 0;
        T through_variance = 0;
        EACH_LANE(i, width) {
            T gain_term = dy[start + i] * (x[start + i] - norm.mean) * norm.scale;
            gain_terms[start + i] = gain_term;
            through_mean += dy[start + i] * gain[i];
            through_variance += gain_term * gain[i];
        }
        through_mean = warp_sum(through_mean) / T(width);
        through_variance = warp_sum(through_variance) * norm.scale / T(width);

        EACH_LANE(i, width) {
            T d_normalized = dy[start + i] * gain[i];
            dx[start + i] = (d_normalized - through_mean - (x[start + i] - norm.mean) * through_variance) * norm.scale;
        }
    }
}

KERNEL softmax(unsigned rows, unsigned width, double temperature, const T* x, T* y) {
    EACH_WARP(row, rows) {
        unsigned start = row * width;

        // Subtracting the largest value leaves the result alone, and keeps `exp` from overflowing.
        T largest = x[start];
        EACH_LANE(i, width) largest = fmax(largest, x[start + i]);
        largest = warp_max(largest);

        T total = 0;
        EACH_LANE(i, width) {
            T value = exp((x[start + i] - largest) / T(temperature));
            y[start + i] = value;
            total += value;
        }
        total = warp_sum(total);
        EACH_LANE(i, width) y[start + i] /= total;
    }
}

// Multiplies each row by its own factor.
KERNEL scale_rows(unsigned rows, unsigned width, const T* x, const T* factors, T* y) {
    EACH_WARP(row, rows) {
        EACH_LANE(i, width) y[row * width + i] = x[row * width + i] * factors[row];
    }
}

// The dot product of each row of `a` with the same row of `b`.
KERNEL row_dots(unsigned rows, unsigned width, const T* a, const T* b, T* dots) {
    EACH_WARP(row, rows) {
        T sum = 0;
        EACH_LANE(i, width) sum += a[row * width + i] * b[row * width + i];
        sum = warp_sum(sum);
        if (LANE == 0) dots[row] = sum;
    }
}
