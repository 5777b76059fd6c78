// The activation functions. They follow `reference/activation.rs` in sinnet-ops, which has the formulas.

// A function's value at one point, and its derivative there.
struct Curve {
    T value, slope;
};

// Keeps NaN, unlike `fmax`.
__device__ T clip(T x, T low, T high) {
    if (x < low) return low;
    if (x > high) return high;
    return x;
}

__device__ T sigmoid(T x) { return T(1) / (T(1) + exp(-clip(x, -20, 20))); }

// The sigmoid with its slope.
__device__ Curve logistic(T x) {
    T y = sigmoid(x);
    return {y, y * (T(1) - y)};
}

__device__ Curve clipped_linear(T x, T slope, T offset, T low, T high) {
    T y = x * slope + offset;
    return {clip(y, low, high), y <= low || y >= high ? T(0) : slope};
}

// `x` times a gate that depends on it, with the slope by the product rule.
__device__ Curve gated(T x, Curve gate) { return {x * gate.value, gate.value + x * gate.slope}; }

__device__ Curve dish_gate(T x) {
    x = clip(x, -1e9, 1e9);
    T scale = T(1) / sqrt(T(1) + x * x);
    return {(T(1) + x * scale) / 2, scale * scale * scale / 2};
}

__device__ Curve error_function(T x) {
    const double P = 0.3275911;
    const double COEFFICIENTS[] = {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592};
    T magnitude = clip(fabs(x), 0, 30);
    T t = T(1) / (T(1) + T(P) * magnitude);

    // Horner's rule, for the polynomial and its derivative at once.
    T polynomial = 0;
    T derivative = 0;
    for (double coefficient : COEFFICIENTS) {
        derivative = derivative * t + polynomial + T(coefficient);
        polynomial = (polynomial + T(coefficient)) * t;
    }

    T bell = exp(-magnitude * magnitude);
    T y = T(1) - polynomial * bell;
    T value = x == 0 ? x : (x < 0 ? -y : y);
    return {value, bell * (2 * magnitude * polynomial + T(P) * t * t * derivative)};
}

__device__ Curve gelu_gate(T x) {
    const T ONE_OVER_SQRT_2 = 0.7071067811865476;
    Curve inner = error_function(x * ONE_OVER_SQRT_2);
    return {(T(1) + inner.value) / 2, ONE_OVER_SQRT_2 * inner.slope / 2};
}

__device__ Curve gelu_approx_gate(T x) {
    const T SQRT_2_OVER_PI = 0.7978845608028654;
    const T CUBIC = 0.044715;
    x = clip(x, -20, 20);
    T y = tanh(SQRT_2_OVER_PI * x * (T(1) + CUBIC * x * x));
    return {(T(1) + y) / 2, (T(1) - y * y) * SQRT_2_OVER_PI * (T(1) + 3 * CUBIC * x * x) / 2};
}

__device__ Curve mish_gate(T x, T threshold) {
    if (x >= threshold || x >= 20) return {1, 0};
    T e = exp(x);
    T n = e * (e + 2);
    T scale = T(1) / (n + 2);
    return {n * scale, 4 * e * (e + 1) * scale * scale};
}

__device__ T sech_squared(T x) {
    T e = exp(-2 * clip(fabs(x), 0, 20));
    return 4 * e / ((1 + e) * (1 + e));
}

// `function` is the letter that `launch/elementwise.rs` gives an activation. `a` to `d` are its constants.
__device__ Curve curve(unsigned function, T a, T b, T c, T d, T x) {
    switch (function) {
        case 'r': return x <= 0 ? Curve{0, 0} : Curve{x, 1};  // ReLU
        case 'c': return clipped_linear(x, a, b, c, d);
        case 's': return logistic(x);
        case 'w': return gated(x, logistic(x));  // Swish
        case 'h': return gated(x, clipped_linear(x, a, b, c, d));  // Hard swish
        case 'd': return gated(x, dish_gate(x));
        case 'g': return gated(x, gelu_gate(x));
        case 'a': return gated(x, gelu_approx_gate(x));
        case 'm': return gated(x, mish_gate(x, a));
        case 't': return {tanh(x), sech_squared(x)};
        case 'q': return {sech_squared(x), -2 * sech_squared(x) * tanh(x)};
        case 'f': return error_function(x);
        case 'e': return {exp(x), exp(x)};
        case 'l': return {log(x), 1 / x};
        case 'o': return {sqrt(x), T(0.5) / sqrt(x)};
        default: return {1 / x, -1 / (x * x)};  // Reciprocal
    }
}

// `y = f(x)` if `dy` is null, and else `y = dy f'(x)`. It has a thread for each value.
KERNEL activate(unsigned count, unsigned function, double a, double b, double c, double d,
                const T* dy, const T* x, T* y) {
    EACH_THREAD(i, count) {
        Curve at_x = curve(function, T(a), T(b), T(c), T(d), x[i]);
        y[i] = dy ? dy[i] * at_x.slope : at_x.value;
    }
}
