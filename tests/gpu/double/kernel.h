// Lets a C++ compiler build the CUDA kernels for the host, and runs them a block at a time.
//
// Each thread of a block runs until it ends or waits at a barrier. A waiting thread keeps its
// stack, and the next thread starts on a new one.

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#include "launch.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace host {

const unsigned MAX_THREADS = 1024, LANES = 32;

struct Barrier {
    unsigned arrived, generation;
};

// `setcontext` makes a system call, so it only starts each fiber, once. After that they jump.
using Place = void* [5];

[[gnu::noinline]] static void jump(Place to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] static void leave(Place from, Place to) {
    if (!__builtin_setjmp(from)) jump(to);
}

static Place scheduler;
static struct {
    Place place;
    bool exists;
    // Null once the fiber has run out of threads.
    Barrier* barrier;
    unsigned generation;
    alignas(16) char stack[16 * 1024];
} fibers[MAX_THREADS];
static unsigned current_fiber, next_thread;
static Barrier block_barrier, warp_barriers[MAX_THREADS / LANES];
// Two sets, so that a lane may write for the next exchange while others still read this one.
static double mailboxes[2][MAX_THREADS];
static void (*run_thread)();

static void wait(Barrier& barrier, unsigned count) {
    if (++barrier.arrived == count) {
        barrier = {0, barrier.generation + 1};
        return;
    }
    unsigned thread = threadIdx.x;
    fibers[current_fiber].barrier = &barrier;
    fibers[current_fiber].generation = barrier.generation;
    leave(fibers[current_fiber].place, scheduler);
    threadIdx.x = thread;
}

// Gives every lane of the warp the values of all its lanes.
static const double* exchange(double value) {
    Barrier& barrier = warp_barriers[threadIdx.x / LANES];
    double* mailbox = mailboxes[barrier.generation % 2];
    mailbox[threadIdx.x] = value;
    wait(barrier, LANES);
    return mailbox + threadIdx.x / LANES * LANES;
}

static void run_fiber() {
    for (;;) {
        while (next_thread < blockDim.x) {
            threadIdx.x = next_thread++;
            run_thread();
        }
        fibers[current_fiber].barrier = nullptr;
        leave(fibers[current_fiber].place, scheduler);
    }
}

// Runs the current fiber until it waits or has run out of threads.
[[gnu::noinline]] static void resume() {
    auto& fiber = fibers[current_fiber];
    if (std::exchange(fiber.exists, true)) return leave(scheduler, fiber.place);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
    makecontext(&start, run_fiber, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&start);
}

// False if some threads wait at a barrier that the others never reach.
static bool run_block() {
    unsigned started = 0;
    next_thread = 0;
    for (bool has_moved = true; has_moved || next_thread < blockDim.x;) {
        if (!has_moved) {
            // No thread can go on, so start enough for a warp to meet.
            for (unsigned lane = 0; lane < LANES && next_thread < blockDim.x; lane++) {
                current_fiber = started++;
                resume();
            }
        }
        has_moved = false;
        for (current_fiber = 0; current_fiber < started; current_fiber++) {
            auto& fiber = fibers[current_fiber];
            if (fiber.barrier && fiber.barrier->generation != fiber.generation) {
                has_moved = true;
                resume();
            }
        }
    }
    bool has_ended = true;
    for (unsigned fiber = 0; fiber < started; fiber++) {
        if (fibers[fiber].barrier) has_ended = fibers[fiber].exists = false;
    }
    return has_ended;
}

// An array of CuPy's starts with its address, and does not tell whether it is written.
template <class A, class = void> constexpr bool is_array = false;
template <class A> constexpr bool is_array<A, std::void_t<decltype(std::declval<A>().strides())>> = true;

template <class A> constexpr char kind() {
    if (std::is_pointer_v<A> || is_array<A>) return std::is_const_v<std::remove_pointer_t<A>> ? 'r' : 'w';
    return std::is_same_v<A, unsigned> ? 'u' : std::is_same_v<A, double> ? 'd' : '?';
}

template <class... A> constexpr char kinds[] = {kind<A>()..., 0};

template <class... A> constexpr const char* kinds_of(void (*)(A...)) { return kinds<A...>; }

template <class... A, size_t... I> void call(void (*kernel)(A...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<A*>(arguments[I])...);
}

template <class... A> const char* launch(void (*kernel)(A...), unsigned blocks, unsigned threads, void** arguments) {
    if (blocks == 0 || threads == 0 || threads > MAX_THREADS) return "the grid is invalid";
    static std::pair<void (*)(A...), void**> job;
    job = {kernel, arguments};
    run_thread = [] { call(job.first, job.second, std::index_sequence_for<A...>{}); };
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        if (!run_block()) return "threads wait at a barrier that others never reach";
    }
    return nullptr;
}

}  // namespace host

#define EXPORT(name) \
    extern "C" const Kernel kernel_##name = { \
        #name, host::kinds_of(name), \
        [](unsigned blocks, unsigned threads, void** arguments) { return host::launch(name, blocks, threads, arguments); }};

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
