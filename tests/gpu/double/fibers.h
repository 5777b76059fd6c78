// Runs the threads of one CUDA block on one thread of the host.
//
// A CUDA thread runs until it ends or waits at a barrier. To wait, it needs a stack of its own, which is
// what a fiber is. A fiber takes one CUDA thread after another until one of them waits, and then the
// scheduler goes on with another fiber.
#pragma once

#include <ucontext.h>

#include <utility>

static struct {
    unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

namespace host {

const unsigned MAX_THREADS = 1024;
const unsigned LANES = 32;

struct Barrier {
    unsigned arrived;
    // How often it has opened.
    unsigned generation;
};

// Where a fiber or the scheduler goes on, as `__builtin_setjmp` stores it.
using ResumePoint = void* [5];

struct Fiber {
    ResumePoint resume_point;
    bool is_started;
    // The barrier at which it waits, or null if it has run out of threads.
    Barrier* barrier;
    // The barrier's generation when the wait began.
    unsigned generation;
    alignas(16) char stack[16 * 1024];
};

static ResumePoint scheduler;
static Fiber fibers[MAX_THREADS];
static unsigned current_fiber;
// The first CUDA thread of the block that no fiber has taken yet.
static unsigned next_thread;
// Runs the kernel as thread `threadIdx.x`.
static void (*run_thread)();

// The compiler requires that `__builtin_longjmp` and `__builtin_setjmp` are in different functions.
[[gnu::noinline]] static void jump(ResumePoint to) { __builtin_longjmp(to, 1); }

// Goes on at `to`, and returns when somebody jumps to `from`.
[[gnu::noinline]] static void switch_to(ResumePoint to, ResumePoint from) {
    if (!__builtin_setjmp(from)) jump(to);
}

// Returns once `count` threads have called this for `barrier`.
static void wait(Barrier& barrier, unsigned count) {
    barrier.arrived++;
    if (barrier.arrived == count) {
        barrier.arrived = 0;
        barrier.generation++;
        return;
    }
    unsigned thread = threadIdx.x;
    Fiber& fiber = fibers[current_fiber];
    fiber.barrier = &barrier;
    fiber.generation = barrier.generation;
    switch_to(scheduler, fiber.resume_point);
    threadIdx.x = thread;
}

// The life of a fiber. It is kept for later blocks and launches, so it never returns.
static void run_fiber() {
    for (;;) {
        while (next_thread < blockDim.x) {
            threadIdx.x = next_thread++;
            run_thread();
        }
        fibers[current_fiber].barrier = nullptr;
        switch_to(scheduler, fibers[current_fiber].resume_point);
    }
}

// Runs a fiber until it waits or has run out of threads.
[[gnu::noinline]] static void resume(unsigned number) {
    current_fiber = number;
    Fiber& fiber = fibers[number];
    if (fiber.is_started) {
        switch_to(fiber.resume_point, scheduler);
        return;
    }
    // `setcontext` makes a system call, so it is used only to get onto the fiber's stack, once.
    fiber.is_started = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
    makecontext(&start, run_fiber, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&start);
}

// Resumes each of the first `count` fibers whose barrier has opened. Returns whether there was one.
static bool resume_released_fibers(unsigned count) {
    bool has_resumed = false;
    for (unsigned number = 0; number < count; number++) {
        Fiber& fiber = fibers[number];
        if (fiber.barrier && fiber.barrier->generation != fiber.generation) {
            has_resumed = true;
            resume(number);
        }
    }
    return has_resumed;
}

// Runs block `blockIdx.x`. Returns false if some threads wait at a barrier that the others never reach.
static bool run_block() {
    unsigned fibers_in_use = 0;
    next_thread = 0;
    for (;;) {
        if (resume_released_fibers(fibers_in_use)) continue;
        if (next_thread == blockDim.x) break;
        // No thread can go on, so start enough new ones for a warp to meet.
        for (unsigned lane = 0; lane < LANES && next_thread < blockDim.x; lane++) resume(fibers_in_use++);
    }

    bool have_all_ended = true;
    for (unsigned number = 0; number < fibers_in_use; number++) {
        if (fibers[number].barrier) {
            have_all_ended = false;
            // It is stuck in a kernel, so it must start afresh.
            fibers[number].is_started = false;
        }
    }
    return have_all_ended;
}

static Barrier block_barrier;
static Barrier warp_barriers[MAX_THREADS / LANES];
// Two sets, so that a lane may write for the next exchange while others still read this one.
static double mailboxes[2][MAX_THREADS];

// Gives every lane of the warp the values of all its lanes.
static const double* exchange(double value) {
    unsigned warp = threadIdx.x / LANES;
    Barrier& barrier = warp_barriers[warp];
    double* mailbox = mailboxes[barrier.generation % 2];
    mailbox[threadIdx.x] = value;
    wait(barrier, LANES);
    return mailbox + warp * LANES;
}

}  // namespace host
