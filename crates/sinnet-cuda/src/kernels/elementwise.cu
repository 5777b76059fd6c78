// Kernels with a thread for each value.

__device__ T combine(unsigned symbol, T left, T right) {
    if (symbol == '+') return left + right;
    if (symbol == '-') return left - right;
    if (symbol == '*') return left * right;
    return left / right;
}

// `y = a op b`. `b` repeats after `period` values, and `y` may be `a`.
KERNEL binary(unsigned symbol, unsigned count, unsigned period, const T* a, const T* b, T* y) {
    EACH_THREAD(i, count) {
        T left = a[i];
        T right = b[i % period];
        y[i] = combine(symbol, left, right);
    }
}

KERNEL scale(unsigned count, double factor, const T* x, T* y) {
    EACH_THREAD(i, count) y[i] = x[i] * T(factor);
}

KERNEL dropout(unsigned count, MASK_PARAMETERS, const T* x, T* y) {
    EACH_THREAD(i, count) y[i] = x[i] * MASK_AT(i);
}

// The gradient of each piece of a maxout: that of its output if it won, and else zero.
KERNEL spread_to_winners(unsigned count, unsigned pieces, const T* dy, const u8* winners, T* d_pieces) {
    EACH_THREAD(i, count) {
        unsigned output = i / pieces;
        d_pieces[i] = winners[output] == i % pieces ? dy[output] : T(0);
    }
}
