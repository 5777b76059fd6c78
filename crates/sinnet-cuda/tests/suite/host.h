// Lets a C++ compiler build the CUDA kernels for the host, and runs them a block at a time.
//
// Each thread of a block runs until it ends or waits at a barrier. A waiting thread keeps its
// stack, and the next thread starts on a new one.

#include <math.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__ static
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace host {

const unsigned MAX_THREADS = 1024, LANES = 32;

struct Barrier {
    unsigned arrived, generation;
};

static ucontext_t scheduler;
static struct {
    ucontext_t context;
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
    swapcontext(&fibers[current_fiber].context, &scheduler);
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
    while (next_thread < blockDim.x) {
        threadIdx.x = next_thread++;
        run_thread();
    }
    fibers[current_fiber].barrier = nullptr;
}

// False if some threads wait at a barrier that the others never reach.
static bool run_block() {
    unsigned started = 0;
    next_thread = 0;
    for (bool has_moved = true; has_moved || next_thread < blockDim.x;) {
        if (!has_moved) {
            // No thread can go on, so start enough for a warp to meet.
            for (unsigned lane = 0; lane < LANES && next_thread < blockDim.x; lane++) {
                auto& fiber = fibers[current_fiber = started++];
                getcontext(&fiber.context);
                fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
                fiber.context.uc_link = &scheduler;
                makecontext(&fiber.context, run_fiber, 0);
                swapcontext(&scheduler, &fiber.context);
            }
        }
        has_moved = false;
        for (current_fiber = 0; current_fiber < started; current_fiber++) {
            auto& fiber = fibers[current_fiber];
            if (fiber.barrier && fiber.barrier->generation != fiber.generation) {
                has_moved = true;
                swapcontext(&scheduler, &fiber.context);
            }
        }
    }
    for (unsigned fiber = 0; fiber < started; fiber++) {
        if (fibers[fiber].barrier) return false;
    }
    return true;
}

template <class A> constexpr char kind() {
    return std::is_pointer_v<A> ? 'p' : std::is_same_v<A, unsigned> ? 'u' : std::is_same_v<A, double> ? 'd' : '?';
}

// Each argument arrives in eight bytes of its own, on a little-endian machine.
template <class A> A read(const unsigned long long* slot) {
    A value;
    memcpy(&value, slot, sizeof value);
    return value;
}

template <class... A, size_t... I>
void call(void (*kernel)(A...), const unsigned long long* slots, std::index_sequence<I...>) {
    kernel(read<A>(slots + I)...);
}

// Returns null, or what went wrong.
template <class... A>
const char* launch(void (*kernel)(A...), unsigned blocks, unsigned threads, const char* kinds,
                   const unsigned long long* slots) {
    const char declared[] = {kind<A>()..., 0};
    if (strcmp(declared, kinds) != 0) return "the arguments are not of the declared types";
    if (blocks == 0 || threads == 0 || threads > MAX_THREADS || threads % LANES) return "the grid is invalid";
    static std::pair<void (*)(A...), const unsigned long long*> job;
    job = {kernel, slots};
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
    extern "C" const char* launch_##name(unsigned blocks, unsigned threads, const char* kinds, \
                                         const unsigned long long* slots) { \
        return host::launch(name, blocks, threads, kinds, slots); \
    }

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
