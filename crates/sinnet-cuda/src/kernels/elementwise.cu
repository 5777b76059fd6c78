// Kernels with a thread for each value.

// `b` repeats after `period` values, and `y` may be `a`.
KERNEL binary(unsigned symbol, unsigned count, unsigned period, const T* a, const T* b, T* y) {
    EACH_THREAD(i, count) {
        T left = a[i], right = b[i % period];
        y[i] = symbol == '+' ? left + right : symbol == '-' ? left - right : symbol == '*' ? left * right : left / right;
    }
}

KERNEL scale(unsigned count, double factor, const T* x, T* y) {
    EACH_THREAD(i, count) y[i] = x[i] * T(factor);
}

KERNEL dropout(unsigned count, MASK_PARAMETERS, const T* x, T* y) {
    EACH_THREAD(i, count) y[i] = x[i] * MASK_AT(i);
}

KERNEL spread_to_winners(unsigned count, unsigned pieces, const T* dy, const u8* winners, T* spread) {
    EACH_THREAD(i, count) spread[i] = winners[i / pieces] == i % pieces ? dy[i / pieces] : T(0);
}
