// The state of the double: GPUs whose memory is main memory, and whose work runs as soon as it is queued.
//
// Work that runs at once cannot race, so the double checks instead that it could not race on a real GPU.
// Each stream has a vector clock, which says how much of every stream's work is sure to come before its
// next piece. Each address remembers the clock values of its last reads and writes. It is a fault if
// a write and any other use of the same address are not ordered.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

// A function of one of NVIDIA's libraries, or one that the tests call. It may leave out trailing
// parameters that it does not read.
#define API extern "C" __attribute__((visibility("default")))

// The driver and the runtime agree on these numbers.
enum Status { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, NOT_FOUND = 500 };

const int GPU_COUNT = 2;
const int NO_GPU = -1;
// The driver suits PyTorch's CUDA 13, and the libraries are those that CuPy's build expects.
const int DRIVER_VERSION = 13020;
const int CUDA_VERSION = 12080;
// The bytes of memory in each GPU.
const size_t CAPACITY = size_t(1) << 30;
const size_t ALIGNMENT = 256;
// Each allocation has this many bytes on both sides, in which a stray write is found.
const size_t GUARD = 4096;
// Guards and new memory are full of this byte. As floats they are NaN, so a stray read spoils the result.
const char POISON = -1;

struct Stream;
// For each stream, a count of its pieces of work.
using Clock = std::map<const Stream*, size_t>;

struct Stream {
    int gpu;
    // Whether CUDA orders its work with the default stream's.
    bool is_blocking;
    // The work that is sure to be done once this stream's latest is.
    Clock clock;
};

// The last piece of work on each stream that read an address, and that wrote it.
struct Uses {
    Clock reads, writes;
};

struct Allocation {
    const char* start;
    size_t size;
    int gpu;
    // By the address that the work was given, so views that start apart are not compared.
    std::map<const void*, Uses> uses;
};

// What a piece of work does to one of its arguments.
struct Access {
    const void* address;
    // 0 if only the start is known.
    size_t bytes;
    bool writes;
};

struct State {
    std::recursive_mutex mutex;
    // By their start.
    std::map<const void*, Allocation> allocations;
    size_t bytes_in_use[GPU_COUNT] = {};
    // The default stream of each GPU, then all others.
    std::vector<Stream*> streams;
    // The work that the host has waited for.
    Clock finished;
    std::string faults;

    State() {
        for (int gpu = 0; gpu < GPU_COUNT; gpu++) streams.push_back(new Stream{gpu, true, {}});
    }
};

// Never destroyed, since libraries free their memory while the process ends.
static State& state = *new State;
// The GPU whose context is current on this thread.
static thread_local int current_gpu = NO_GPU;

// Locks `state` until the end of the scope.
#define LOCKED std::lock_guard<std::recursive_mutex> lock(state.mutex)

// Some callers drop errors, so faults are also printed, and kept for `double_take_faults`.
static int fault(const std::string& what) {
    LOCKED;
    fprintf(stderr, "GPU double: %s\n", what.c_str());
    state.faults += what + "\n";
    return INVALID_VALUE;
}

// Streams and their order.

static void merge(Clock& into, const Clock& other) {
    for (auto [stream, count] : other) into[stream] = std::max(into[stream], count);
}

// Whether all the work in `earlier` is also in `later`.
static bool comes_before(const Clock& earlier, const Clock& later) {
    for (auto [stream, count] : earlier) {
        auto found = later.find(stream);
        if (found == later.end() || found->second < count) return false;
    }
    return true;
}

// The handles 0 and 1 both mean the default stream of the current GPU.
static Stream* stream_of(Stream* handle) {
    if (size_t(handle) > 1) return handle;
    return state.streams[current_gpu == NO_GPU ? 0 : current_gpu];
}

// Counts one more piece of work on a stream, after all that it has to wait for.
static Stream* advance(Stream* handle) {
    LOCKED;
    Stream* stream = stream_of(handle);
    Stream* default_stream = state.streams[stream->gpu];
    merge(stream->clock, state.finished);
    for (Stream* other : state.streams) {
        bool are_both_blocking = other->gpu == stream->gpu && other->is_blocking && stream->is_blocking;
        bool is_one_the_default = stream == default_stream || other == default_stream;
        if (are_both_blocking && is_one_the_default) merge(stream->clock, other->clock);
    }
    stream->clock[stream]++;
    return stream;
}

static int wait_for_stream(Stream* handle) {
    LOCKED;
    merge(state.finished, advance(handle)->clock);
    return OK;
}

static int wait_for_gpu(int gpu) {
    LOCKED;
    for (Stream* stream : state.streams) {
        if (stream->gpu == gpu) merge(state.finished, stream->clock);
    }
    return OK;
}

static int create_stream(Stream** stream, int gpu, unsigned flags) {
    const unsigned NON_BLOCKING = 1;
    LOCKED;
    *stream = new Stream{gpu, !(flags & NON_BLOCKING), {}};
    state.streams.push_back(*stream);
    return OK;
}

// Memory.

// The allocation that `address` lies in or at the end of, or null.
static Allocation* allocation_at(const void* address) {
    auto after = state.allocations.upper_bound(address);
    if (after == state.allocations.begin()) return nullptr;
    Allocation& allocation = std::prev(after)->second;
    return address <= allocation.start + allocation.size ? &allocation : nullptr;
}

static bool has_whole_guards(const Allocation& allocation) {
    static const std::vector<char>& whole = *new std::vector<char>(GUARD, POISON);
    return memcmp(allocation.start - GUARD, whole.data(), GUARD) == 0 &&
           memcmp(allocation.start + allocation.size, whole.data(), GUARD) == 0;
}

static int allocate(void** address, size_t size, int gpu) {
    LOCKED;
    if (size > CAPACITY - state.bytes_in_use[gpu]) return OUT_OF_MEMORY;
    void* with_guards;
    if (posix_memalign(&with_guards, ALIGNMENT, size + 2 * GUARD) != 0) return OUT_OF_MEMORY;
    memset(with_guards, POISON, size + 2 * GUARD);
    char* start = (char*)with_guards + GUARD;
    state.allocations[start] = {start, size, gpu, {}};
    state.bytes_in_use[gpu] += size;
    *address = start;
    return OK;
}

// `done` is the work that is sure to be over before the memory is used again.
static int release(void* address, const Clock& done) {
    LOCKED;
    auto found = state.allocations.find(address);
    if (found == state.allocations.end()) return fault("memory is freed twice");
    Allocation& allocation = found->second;
    for (auto& [_, uses] : allocation.uses) {
        if (!comes_before(uses.reads, done) || !comes_before(uses.writes, done)) {
            return fault("memory is freed while another stream may use it");
        }
    }
    state.bytes_in_use[allocation.gpu] -= allocation.size;
    state.allocations.erase(found);
    free((char*)address - GUARD);
    return OK;
}

// Work. A `Problem` says what went wrong, or is null.

using Problem = const char*;

// Only a copy may use the memory of another GPU than its stream's.
enum class MayUse { OWN_GPU, ANY_GPU };

// Checks one access by the latest piece of work on `stream`, and records it.
static Problem record_access(const Access& access, Stream* stream, MayUse may_use) {
    Allocation* allocation = allocation_at(access.address);
    if (!allocation || (const char*)access.address + access.bytes > allocation->start + allocation->size) {
        return "memory is freed or too small";
    }
    if (allocation->gpu != stream->gpu && may_use == MayUse::OWN_GPU) return "memory is on another GPU";

    Uses& uses = allocation->uses[access.address];
    bool follows_writes = comes_before(uses.writes, stream->clock);
    bool follows_reads = comes_before(uses.reads, stream->clock);
    if (!follows_writes || (access.writes && !follows_reads)) return "it races with work on another stream";

    Clock& same_kind = access.writes ? uses.writes : uses.reads;
    same_kind[stream] = stream->clock[stream];
    return nullptr;
}

// Checks one piece of work and runs it. `work()` returns a `Problem`.
template <class Work>
int submit(const std::string& name, Stream* handle, const std::vector<Access>& accesses, MayUse may_use, Work work) {
    LOCKED;
    Stream* stream = advance(handle);
    if (stream->gpu != current_gpu) return fault(name + ": the stream's GPU is not the current one");
    for (const Access& access : accesses) {
        if (Problem problem = record_access(access, stream, may_use)) return fault(name + ": " + problem);
    }
    if (Problem problem = work()) return fault(name + ": " + problem);
    for (const Access& access : accesses) {
        if (!has_whole_guards(*allocation_at(access.address))) return fault(name + ": a write went out of bounds");
    }
    return OK;
}

enum class Side { HOST, GPU };

static int copy(void* target, Side target_side, const void* source, Side source_side, size_t bytes, Stream* stream) {
    std::vector<Access> accesses;
    if (target_side == Side::GPU && bytes > 0) accesses.push_back({target, bytes, true});
    if (source_side == Side::GPU && bytes > 0) accesses.push_back({source, bytes, false});
    return submit("a copy", stream, accesses, MayUse::ANY_GPU, [&]() -> Problem {
        memmove(target, source, bytes);
        return nullptr;
    });
}

static int fill(void* target, int byte, size_t bytes, Stream* stream) {
    if (bytes == 0) return OK;
    return submit("a fill", stream, {{target, bytes, true}}, MayUse::OWN_GPU, [&]() -> Problem {
        memset(target, byte, bytes);
        return nullptr;
    });
}

// What the tests call.

// The faults since the last call, a line each.
API const char* double_take_faults() {
    LOCKED;
    static thread_local std::string taken;
    taken = std::exchange(state.faults, "");
    return taken.c_str();
}

// Checks work that the caller does itself, as if it were queued on `stream`.
API int double_access(const char* name, Stream* stream, const void* address, bool writes) {
    return submit(name, stream, {{address, 0, writes}}, MayUse::ANY_GPU, []() -> Problem { return nullptr; });
}

// Stands in for a function of NVIDIA's that the double does not have.
API int double_lacks(const char* function) { return fault(std::string(function) + " is not in the double"); }

API size_t double_bytes_in_use(int gpu) {
    LOCKED;
    return state.bytes_in_use[gpu];
}

// NVIDIA's functions return a status, and write their result through a pointer.
template <class Result, class Value> int answer(Result* result, Value value) {
    *result = value;
    return OK;
}
