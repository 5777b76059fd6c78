// Lets a C++ compiler build the CUDA kernels for the host, and runs them a block at a time.
// The double's NVRTC includes this before the source of the kernels.

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "fibers.h"
#include "launch.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
// Blocks run one at a time, so they can all use the same memory.
#define __shared__ static

namespace host {

// An array of CuPy's starts with its address, and does not tell whether it is written.
template <class A, class = void> constexpr bool is_array = false;
template <class A> constexpr bool is_array<A, std::void_t<decltype(std::declval<A>().strides())>> = true;

// The letter of `launch.h` for a parameter of type `A`.
template <class A> constexpr char kind() {
    if (std::is_pointer_v<A> || is_array<A>) return std::is_const_v<std::remove_pointer_t<A>> ? 'r' : 'w';
    if (std::is_same_v<A, unsigned>) return 'u';
    if (std::is_same_v<A, double>) return 'd';
    return '?';
}

template <class... A> constexpr char kinds[] = {kind<A>()..., 0};

template <class... A> constexpr const char* kinds_of(void (*)(A...)) { return kinds<A...>; }

// Calls `kernel` with the values that `arguments` point to.
template <class... A, size_t... I> void call(void (*kernel)(A...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<A*>(arguments[I])...);
}

// Runs every block in turn. Returns null, or what went wrong.
template <class... A> const char* launch(void (*kernel)(A...), unsigned blocks, unsigned threads, void** arguments) {
    if (blocks == 0 || threads == 0 || threads > MAX_THREADS) return "the grid is invalid";
    // `run_thread` is a plain function, which can see only static variables.
    static void (*current_kernel)(A...);
    static void** current_arguments;
    current_kernel = kernel;
    current_arguments = arguments;
    run_thread = [] { call(current_kernel, current_arguments, std::index_sequence_for<A...>{}); };

    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        if (!run_block()) return "threads wait at a barrier that others never reach";
    }
    return nullptr;
}

}  // namespace host

// Makes a kernel known to the double's driver.
#define EXPORT(name) \
    extern "C" const Kernel kernel_##name = { \
        #name, host::kinds_of(name), \
        [](unsigned blocks, unsigned threads, void** arguments) { return host::launch(name, blocks, threads, arguments); }};

// CUDA's built-in functions.

static void __syncthreads() { host::wait(host::block_barrier, blockDim.x); }

static int __ffs(unsigned bits) { return __builtin_ffs(bits); }

template <class S> S __shfl_sync(unsigned, S value, unsigned lane) { return S(host::exchange(value)[lane]); }

template <class S> S __shfl_xor_sync(unsigned mask, S value, unsigned distance) {
    return __shfl_sync(mask, value, threadIdx.x % host::LANES ^ distance);
}

static unsigned __ballot_sync(unsigned, bool vote) {
    const double* votes = host::exchange(vote);
    unsigned bits = 0;
    for (unsigned lane = 0; lane < host::LANES; lane++) bits |= unsigned(votes[lane]) << lane;
    return bits;
}

// What only CuPy's kernels use.

template <class S> struct complex {};

class float16 {
    _Float16 value;

public:
    float16(float wide = 0) : value(wide) {}
    operator float() const { return value; }
};

template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }

#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
static float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

static void __syncwarp() { host::exchange(0); }

template <class S> S __shfl_up_sync(unsigned mask, S value, unsigned distance, unsigned = host::LANES) {
    unsigned lane = threadIdx.x % host::LANES;
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
