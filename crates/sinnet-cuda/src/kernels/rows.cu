// Kernels with a warp for each row. A lane keeps to the same columns in every stage, so it reads
// only what it wrote itself, and stages need no barrier between them.

struct Moments {
    T mean, scale;
};

__device__ Moments moments(unsigned width, double epsilon, const T* x) {
    T sum = 0, squares = 0;
    EACH_LANE(i, width) sum += x[i];
    T mean = warp_sum(sum) / T(width);
    EACH_LANE(i, width) squares += (x[i] - mean) * (x[i] - mean);
    return {mean, T(1) / sqrt(warp_sum(squares) / T(width) + T(epsilon))};
}

__device__ void normalize_row(unsigned width, double epsilon, const T* x, const T* gain, const T* bias, T* y) {
    Moments row = moments(width, epsilon, x);
    EACH_LANE(i, width) y[i] = (x[i] - row.mean) * row.scale * gain[i] + bias[i];
}

KERNEL layer_norm(unsigned rows, unsigned width, double epsilon, const T* x, const T* gain, const T* bias, T* y) {
    EACH_WARP(row, rows) normalize_row(width, epsilon, x + row * width, gain, bias, y + row * width);
}

// Maxout's choice among `products`, then each later stage whose output is not null.
KERNEL maxout_block(unsigned rows, unsigned width, unsigned pieces, const T* products, const T* b, T* y, u8* winners,
                    double epsilon, const T* gain, const T* bias, T* normal,
                    MASK_PARAMETERS, T* dropped,
                    const T* other, T* sum) {
    EACH_WARP(row, rows) {
        unsigned start = row * width;
        EACH_LANE(i, width) {
            T best = 0;
            unsigned winner = 0;
            for (unsigned piece = 0; piece < pieces; piece++) {
                T value = products[(start + i) * pieces + piece] + b[i * pieces + piece];
                if (piece == 0 || value > best || value != value) best = value, winner = piece;
            }
            y[start + i] = best;
            winners[start + i] = u8(winner);
        }
        if (normal) normalize_row(width, epsilon, y + start, gain, bias, normal + start);
        EACH_LANE(i, width) {
            T value = (normal ? normal : y)[start + i];
            if (dropped) dropped[start + i] = value *= MASK_AT(start + i);
            if (sum) sum[start + i] = other[start + i] + value;
        }
    }
}

// Writes `dy` first, if `unmasked` is not null. The rows of `gain_terms` sum to the gain's gradient.
KERNEL layer_norm_backward(unsigned rows, unsigned width, double epsilon, MASK_PARAMETERS, const T* unmasked,
                           T* dy, const T* x, const T* gain, T* dx, T* gain_terms) {
    EACH_WARP(row, rows) {
        unsigned start = row * width;
        if (unmasked) EACH_LANE(i, width) dy[start + i] = unmasked[start + i] * MASK_AT(start + i);
        Moments m = moments(width, epsilon, x + start);
        T through_mean = 0, through_variance = 0;
        EACH_LANE(i, width) {
            T term = dy[start + i] * (x[start + i] - m.mean) * m.scale;
            gain_terms[start + i] = term;
            through_mean += dy[start + i] * gain[i];
            through_variance += term * gain[i];
        }
        through_mean = warp_sum(through_mean) / T(width);
        through_variance = warp_sum(through_variance) * m.scale / T(width);
        EACH_LANE(i, width) {
            T d_normal = dy[start + i] * gain[i];
            dx[start + i] = (d_normal - through_mean - (x[start + i] - m.mean) * through_variance) * m.scale;
        }
    }
}

KERNEL softmax(unsigned rows, unsigned width, double temperature, const T* x, T* y) {
    EACH_WARP(row, rows) {
        unsigned start = row * width;
        T largest = x[start], total = 0;
        EACH_LANE(i, width) largest = fmax(largest, x[start + i]);
        for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
            largest = fmax(largest, __shfl_xor_sync(ALL_LANES, largest, distance));
        }
        EACH_LANE(i, width) total += y[start + i] = exp((x[start + i] - largest) / T(temperature));
        total = warp_sum(total);
        EACH_LANE(i, width) y[start + i] /= total;
    }
}

KERNEL scale_rows(unsigned rows, unsigned width, const T* x, const T* factors, T* y) {
    EACH_WARP(row, rows) EACH_LANE(i, width) y[row * width + i] = x[row * width + i] * factors[row];
}

KERNEL row_dots(unsigned rows, unsigned width, const T* a, const T* b, T* dots) {
    EACH_WARP(row, rows) {
        T sum = 0;
        EACH_LANE(i, width) sum += a[row * width + i] * b[row * width + i];
        sum = warp_sum(sum);
        if (LANE == 0) dots[row] = sum;
    }
}
